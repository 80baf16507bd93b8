//! Mirrors against a simple model, on a pretend device that counts copies and can fail them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use oxshmem_framework::{Amo, Buffer, Device, Error, Queue, Result, Span, SpanMut};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::gpu::Gpu;
use super::kind::Class;
use super::{Content, Kind, Lent, MirrorState, Which};

const LEN: usize = 24;
/// Set in a device address, so that the CPU faults on it.
const ON_DEVICE: usize = 1 << 62;

#[derive(Default)]
struct Counts {
    copies: AtomicUsize,
    buffers: AtomicUsize,
    fails: AtomicBool,
}

#[derive(Clone, Default)]
struct Fake(Arc<Counts>);

struct FakeBuffer(*mut [u8; LEN], usize, Fake);

// SAFETY: it owns its bytes.
unsafe impl Send for FakeBuffer {}
// SAFETY: as above.
unsafe impl Sync for FakeBuffer {}

impl Fake {
    fn buffer(&self, mark: usize) -> Result<Arc<dyn Buffer>> {
        self.0.buffers.fetch_add(1, Relaxed);
        let bytes = Box::into_raw(Box::new([0xee; LEN]));
        Ok(Arc::new(FakeBuffer(bytes, mark, self.clone())))
    }
}

// SAFETY: a buffer owns its bytes.
unsafe impl Buffer for FakeBuffer {
    fn address(&self) -> Result<usize> {
        Ok(self.0.expose_provenance() | self.1)
    }
}

impl Drop for FakeBuffer {
    fn drop(&mut self) {
        self.2.0.buffers.fetch_sub(1, Relaxed);
        // SAFETY: `buffer` boxed it.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

fn behind(address: usize) -> *mut [u8; LEN] {
    std::ptr::with_exposed_provenance_mut(address & !ON_DEVICE)
}

fn not_for_mirrors<T>() -> Result<T> {
    Err(Error::unsupported("a mirror has no use for this"))
}

// SAFETY: a buffer owns its bytes.
unsafe impl Device for Fake {
    fn ordinal(&self) -> Result<u32> {
        Ok(0)
    }

    fn allocate(&self, _: usize) -> Result<Arc<dyn Buffer>> {
        self.buffer(ON_DEVICE)
    }

    unsafe fn adopt(&self, _: SpanMut<'_>) -> Result<Arc<dyn Buffer>> {
        not_for_mirrors()
    }

    fn allocate_pinned(&self, _: usize) -> Result<Arc<dyn Buffer>> {
        self.buffer(0)
    }

    fn owns(&self, address: usize) -> Result<bool> {
        Ok(address & ON_DEVICE != 0)
    }

    fn open_queue(&self) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Queue for Fake {
    unsafe fn copy(&self, dest: SpanMut<'_>, source: Span<'_>) -> Result<()> {
        if self.0.fails.load(Relaxed) {
            return Err(Error::failed("the bus is down"));
        }
        self.0.copies.fetch_add(1, Relaxed);
        // SAFETY: every buffer of these tests has this length.
        unsafe { *behind(dest.as_ptr().addr()) = *behind(source.as_ptr().addr()) };
        Ok(())
    }

    unsafe fn zero(&self, _: SpanMut<'_>) -> Result<()> {
        not_for_mirrors()
    }

    unsafe fn write(&self, _: SpanMut<'_>, _: u64) -> Result<()> {
        not_for_mirrors()
    }

    fn fetch(&self, _: SpanMut<'_>, _: Amo) -> Result<u64> {
        not_for_mirrors()
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Copy,
    Own,
    Borrow,
    Read,
    Write,
    Take,
}

#[derive(Default)]
struct Model {
    value: u8,
    is_valid: [bool; 2],
    borrowed: [Option<usize>; 2],
    copies: usize,
}

impl Model {
    fn change(&mut self, side: usize, value: u8) {
        self.value = value;
        self.is_valid = [side == 0, side == 1];
    }

    fn sync(&mut self, side: usize, fails: bool) -> bool {
        if !self.is_valid[side] && self.is_valid[1 - side] && !fails {
            self.copies += 1;
            self.is_valid[side] = true;
        }
        self.is_valid[side]
    }
}

fn follows_the_model(steps: Vec<(Step, usize, u8, bool)>) {
    let fake = Fake::default();
    let gpu = Gpu::new(Arc::new(fake.clone()), "fake", "fake", &Arc::default()).unwrap();
    let kind = Kind(Class::Device(Arc::new(gpu)));
    let (mut state, mut model, mut lent) = (MirrorState::new(kind, LEN), Model::default(), vec![]);
    let sides = [Which::Host, Which::Device];
    for (step, at, value, fails) in steps {
        let (side, bytes) = (sides[at], [value; LEN]);
        // SAFETY: all buffers have the mirror's length, and those lent outlive it.
        unsafe {
            if matches!(step, Step::Copy | Step::Own | Step::Borrow) {
                fake.0.fails.store(false, Relaxed);
                let memory = state.kind(side).allocate(LEN).unwrap();
                let (address, mut memory) = (memory.as_ptr().addr(), Some(memory));
                *behind(address) = bytes;
                let content = match step {
                    Step::Own => Content::Own(&mut memory),
                    Step::Borrow => Content::Borrow(Lent::new(
                        std::ptr::with_exposed_provenance::<u8>(address),
                        LEN,
                    )),
                    _ => Content::Copy(bytes[..].into()),
                };
                state.set(side, content).unwrap();
                lent.extend(memory);
                model.change(at, value);
                model.borrowed[at] = (step == Step::Borrow).then_some(address);
                model.copies += usize::from(step == Step::Copy && side == Which::Device);
            } else {
                fake.0.fails.store(fails, Relaxed);
                let outcome = match step {
                    Step::Read => state.read(side),
                    Step::Write => state.write(side),
                    _ => state.take(side),
                };
                let is_possible = step != Step::Take || model.borrowed[at].is_some();
                assert_eq!(outcome.is_ok(), is_possible && model.sync(at, fails));
                if let Ok(address) = outcome {
                    assert_eq!(*behind(address), [model.value; LEN]);
                    assert_eq!(address & ON_DEVICE != 0, side == Which::Device);
                    assert!(model.borrowed[at].is_none_or(|lent| lent == address));
                    assert_eq!(state.release(side).is_ok(), step != Step::Take);
                    if step == Step::Write {
                        *behind(address) = bytes;
                        model.change(at, value);
                    } else if step == Step::Take {
                        (model.borrowed[at], model.is_valid[at]) = (None, false);
                    }
                }
            }
        }
        assert_eq!(fake.0.copies.load(Relaxed), model.copies);
        assert_eq!(state.has_valid(), model.is_valid.contains(&true));
        for (at, side) in sides.into_iter().enumerate() {
            assert_eq!(state.has_borrowed(side), model.borrowed[at].is_some());
            let is_stale = !model.is_valid[at] && model.is_valid[1 - at];
            assert_eq!(state.needs_sync(side), is_stale);
        }
    }
    drop(state);
    lent.retain(|memory| memory.kind().gpu().is_some());
    assert_eq!(fake.0.buffers.load(Relaxed), lent.len());
}

fn step() -> impl Strategy<Value = (Step, usize, u8, bool)> {
    use Step::*;
    let steps = prop::sample::select(&[Copy, Own, Borrow, Read, Read, Write, Take][..]);
    (steps, 0..2usize, any::<u8>(), prop::bool::weighted(0.2))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_mirror_copies_only_what_is_stale(steps in prop::collection::vec(step(), 1..60)) {
        follows_the_model(steps);
    }
}
