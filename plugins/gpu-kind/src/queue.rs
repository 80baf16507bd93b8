//! A queue, over a vendor's stream.

use std::sync::{Arc, Mutex};

use oxshmem_framework::{
    Amo, AmoKind, Error, QUEUE_EVENTS, Queue, Result, Span, SpanMut, Strided, WordStore,
};

use crate::buffer::PINNED;
use crate::shared::Shared;
use crate::watchdog::Calls;
use crate::{KernelArguments, Store, Stream, Target, lock};

struct Work {
    stream: Box<dyn Stream>,
    /// Asking the driver to wait for nothing can take a microsecond.
    is_outstanding: bool,
}

pub struct GpuQueue {
    // Dropped before the device.
    work: Mutex<Work>,
    result: usize,
    calls: Arc<Calls>,
    shared: Arc<Shared>,
}

impl GpuQueue {
    pub fn open(shared: &Arc<Shared>) -> Result<Self> {
        let result = shared.take_result_slot()?;
        let stream = shared.with(|gpu| gpu.open_stream(result + size_of::<u64>()));
        Ok(Self {
            work: Mutex::new(Work {
                stream: stream.inspect_err(|_| shared.return_result_slot(result))?,
                is_outstanding: false,
            }),
            result,
            calls: shared.watchdog.watch(),
            shared: shared.clone(),
        })
    }

    fn with(&self, call: impl FnOnce(&mut dyn Stream) -> Result<()>) -> Result<()> {
        let mut work = lock(&self.work);
        work.is_outstanding = true;
        let stream = &mut *work.stream;
        self.calls.during(|| {
            self.shared.with(|_| call(stream)).inspect_err(|_| {
                // The caller may now free what earlier operations use, so they should have ended.
                let _ = self.shared.with(|_| stream.synchronize());
            })
        })
    }

    /// Drivers refuse a copy that starts in a pinned range and runs out of it, and do not promise one
    /// across two pieces of a reservation. Those are rare, so they are looked for only after a refusal.
    fn copy_in_parts(
        &self,
        stream: &mut dyn Stream,
        to: SpanMut<'_>,
        from: Span<'_>,
    ) -> Result<()> {
        let (ends, len) = ([to.as_ptr().addr(), from.as_ptr().addr()], to.len());
        let Err(refusal) = stream.copy(to, from, self.shared.target_at(ends[0])) else {
            return Ok(());
        };
        let symmetric = &self.shared.symmetric;
        let rests = |end| [PINNED.rest(end), symmetric.rest(end)];
        let first = ends.into_iter().flat_map(rests).flatten().min();
        let first = first.filter(|&first| first < len).ok_or(refusal)?;
        [0..first, first..len].into_iter().try_for_each(|range| {
            self.copy_in_parts(stream, to.part(range.clone()), from.part(range))
        })
    }

    /// Has `launch` start a kernel in the vendor's stream, and waits for it.
    pub fn run(&self, launch: impl FnOnce(usize) -> Result<()>) -> Result<()> {
        self.with(|stream| launch(stream.lend()?))?;
        self.synchronize()
    }

    fn launch(&self, stream: &mut dyn Stream, word: SpanMut<'_>, amo: Amo) -> Result<()> {
        self.shared.kernel.clone()?;
        stream.launch(KernelArguments([
            word.as_ptr().addr() as u64,
            self.result as u64,
            word.len() as u64,
            amo.kind as u64,
            amo.operand,
            amo.compare,
        ]))
    }
}

/// A misaligned atomic would spoil the program's whole context.
fn check_word(address: usize, len: usize) -> Result<()> {
    match matches!(len, 4 | 8) && address.is_multiple_of(len) {
        true => Ok(()),
        false => Err(Error::failed(format_args!(
            "{len} bytes at {address:#x} are not an aligned word of 4 or 8 bytes"
        ))),
    }
}

fn event_index(event: u32) -> Result<usize> {
    match event < QUEUE_EVENTS {
        true => Ok(event as usize),
        false => Err(Error::failed(format_args!("there is no event {event}"))),
    }
}

/// It is complete on return, since the source is on the stack.
fn copy_word(stream: &mut dyn Stream, word: SpanMut<'_>, value: u64, target: Target) -> Result<()> {
    let (narrow, wide) = ((value as u32).to_ne_bytes(), value.to_ne_bytes());
    let bytes: &[u8] = if word.len() == 4 { &narrow } else { &wide };
    stream.copy(word, bytes.into(), target)?;
    stream.synchronize()
}

impl Queue for GpuQueue {
    unsafe fn copy(&self, dest: SpanMut<'_>, source: Span<'_>) -> Result<()> {
        if dest.len() != source.len() {
            return Err(Error::failed("the spans of a copy differ in length"));
        }
        self.with(|stream| self.copy_in_parts(stream, dest, source))
    }

    unsafe fn copy_strided(
        &self,
        dest: SpanMut<'_>,
        source: Span<'_>,
        shape: Strided,
    ) -> Result<()> {
        let (len, target) = (shape.len, self.shared.symmetric.rest(dest.as_ptr().addr()));
        let strides = [shape.dest_stride, shape.source_stride];
        if !shape.fits(dest.len(), source.len()) || strides.iter().any(|&it| it < len as isize) {
            return Err(Error::failed(
                "the blocks of a copy overlap, or leave their spans",
            ));
        }
        // As for a plain copy, drivers do not promise one that leaves a pinned range or a piece.
        let from = source.as_ptr().addr();
        let rests = [
            target.or(PINNED.rest(dest.as_ptr().addr())),
            self.shared.symmetric.rest(from).or(PINNED.rest(from)),
        ];
        let fitting = |(rest, stride): (Option<usize>, isize)| {
            rest.map_or(usize::MAX, |rest| {
                (rest + stride as usize - len) / stride as usize
            })
        };
        let count = rests
            .into_iter()
            .zip(strides)
            .map(fitting)
            .fold(shape.count, usize::min);
        let first = Strided {
            count: count.max(1),
            ..shape
        };
        self.with(
            |stream| match count > 1 && stream.copy_rows(dest, source, first)? {
                true => Ok(()),
                false => first.offsets().try_for_each(|(to, from)| {
                    self.copy_in_parts(
                        stream,
                        dest.part(to..to + len),
                        source.part(from..from + len),
                    )
                }),
            },
        )?;
        if first.count >= shape.count {
            return Ok(());
        }
        let [to, from] = strides.map(|stride| first.count * stride as usize);
        let rest = Strided {
            count: shape.count - first.count,
            ..shape
        };
        // SAFETY: as the caller promises.
        unsafe {
            self.copy_strided(
                dest.part(to..dest.len()),
                source.part(from..source.len()),
                rest,
            )
        }
    }

    unsafe fn write_all(&self, stores: &[WordStore]) -> Result<()> {
        stores
            .iter()
            .try_for_each(|it| check_word(it.address, it.width))?;
        let is_own = |it: &WordStore| {
            (self.shared.symmetric.find(it.address)).is_some_and(|it| it.1 == Target::Own)
        };
        let mut started = 0;
        if stores.len() > 1 && stores.iter().all(is_own) {
            self.with(|stream| stream.write_all(stores).map(|count| started = count))?;
        }
        stores[started..].iter().try_for_each(|it| {
            let start = std::ptr::with_exposed_provenance_mut(it.address);
            // SAFETY: as the caller promises.
            unsafe { self.write(SpanMut::new(start, it.width), it.value) }
        })
    }

    unsafe fn zero(&self, dest: SpanMut<'_>) -> Result<()> {
        self.with(|stream| stream.zero(dest))
    }

    unsafe fn write(&self, word: SpanMut<'_>, value: u64) -> Result<()> {
        check_word(word.as_ptr().addr(), word.len())?;
        let swap = Amo {
            kind: AmoKind::Swap,
            operand: value,
            compare: 0,
        };
        let address = word.as_ptr().addr();
        let (gpu, symmetric) = (&self.shared.gpu, self.shared.symmetric.find(address));
        let target = symmetric.map_or(Target::Own, |it| it.1);
        self.with(|stream| {
            let store = match symmetric {
                // A device may copy to a sibling's memory, but not store there.
                None if gpu.locate(address)?.is_some_and(|it| !it.is_here) => Store::NeedsCopy,
                _ => stream.write(word, value, target)?,
            };
            match store {
                Store::Started => Ok(()),
                Store::NeedsCopy => copy_word(stream, word, value, target),
                Store::NeedsKernel => self.launch(stream, word, swap),
            }
        })
    }

    fn fetch(&self, word: SpanMut<'_>, amo: Amo) -> Result<u64> {
        // SAFETY: it is complete before this returns.
        unsafe { self.post(word, amo) }?;
        self.synchronize()?;
        // SAFETY: the slot is this queue's own pinned word, and the kernel that wrote it has ended.
        Ok(unsafe { std::ptr::with_exposed_provenance::<u64>(self.result).read_volatile() })
    }

    unsafe fn post(&self, word: SpanMut<'_>, amo: Amo) -> Result<()> {
        check_word(word.as_ptr().addr(), word.len())?;
        self.with(|stream| self.launch(stream, word, amo))
    }

    fn record(&self, event: u32) -> Result<()> {
        self.with(|stream| stream.record(event_index(event)?))
    }

    fn wait_for(&self, event: u32) -> Result<()> {
        self.with(|stream| stream.wait_for(event_index(event)?))
    }

    fn synchronize(&self) -> Result<()> {
        if lock(&self.work).is_outstanding {
            self.with(|stream| stream.synchronize())?;
            lock(&self.work).is_outstanding = false;
        }
        Ok(())
    }
}

impl Drop for GpuQueue {
    fn drop(&mut self) {
        // A kernel still under way would write to the slot's next user.
        if self.synchronize().is_ok() {
            self.shared.return_result_slot(self.result);
        }
    }
}
