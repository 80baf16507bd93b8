//! Copies and atomics on memory of any kind, through device queues that belong to one user.
//!
//! An operation is left in its queue only if all its memory lasts. Otherwise it is complete on
//! return, even after an error.

use std::ptr;
use std::sync::{Mutex, Weak};

use bytemuck::bytes_of_mut;
use oxshmem_framework::{Amo, AmoKind, Queue, Span, SpanMut, Strided, WordStore};

use super::gpu::{DeviceQueue, Gpu};
use super::local::{Direction, Local};
use super::pins::LONG_COPY;
use super::word::amo;
use crate::base::{Result, Shape, lock};

/// Half of a queue's bounce buffer.
const BOUNCE: usize = 2 << 20;

/// A queue on each device that its user has needed. Those of different users never wait for each
/// other.
#[derive(Default)]
pub(crate) struct Queues(Mutex<Vec<(usize, Weak<Mutex<DeviceQueue>>)>>);

/// # Safety
/// Both stay valid until the queue has completed the copy.
unsafe fn start_copy(
    queue: &dyn Queue,
    gpu: &Gpu,
    dest: Local<'_>,
    source: Local<'_>,
) -> Result<()> {
    let mut done = 0;
    while done < dest.len() {
        let [to, from] = [dest, source].map(|end| {
            let rest = end.address() + done..end.address() + end.len();
            match end.gpu().is_none() && end.len() >= LONG_COPY {
                true => gpu
                    .windows
                    .fastest(&*gpu.device, rest, |text| gpu.notice.log(text)),
                false => rest,
            }
        });
        let len = to.len().min(from.len());
        let [to, from] = [to.start, from.start].map(ptr::with_exposed_provenance_mut);
        // SAFETY: as the caller promises, and a window stays until its device's queues are idle.
        unsafe { queue.copy(SpanMut::new(to, len), Span::new(from, len)) }?;
        done += len;
    }
    Ok(())
}

impl Queues {
    /// Runs `work`, and then completes the queue unless what it started `may_stay`.
    fn with<T>(
        &self,
        gpu: &Gpu,
        may_stay: bool,
        work: impl FnOnce(&mut DeviceQueue) -> Result<T>,
    ) -> Result<T> {
        let run = || {
            let (mut leases, key) = (lock(&self.0), ptr::from_ref(gpu).addr());
            let queue = loop {
                let mut own = leases.iter().filter(|lease| lease.0 == key);
                if let Some(queue) = own.find_map(|lease| lease.1.upgrade()) {
                    break queue;
                }
                leases.retain(|lease| lease.1.strong_count() > 0);
                leases.push((key, gpu.lease()?));
            };
            drop(leases);
            let queue = &mut *lock(&queue);
            let outcome = work(queue);
            let completed = if may_stay { Ok(()) } else { queue.complete() };
            outcome.and_then(|value| completed.map(|()| value))
        };
        run().map_err(|error| error.context(&gpu.description))
    }

    /// Opens the queue now, since a driver may not do that while a kernel waits for the queue.
    pub fn prepare(&self, gpu: Option<&Gpu>) -> Result<()> {
        gpu.map_or(Ok(()), |gpu| self.with(gpu, true, |_| Ok(())))
    }

    /// Returns once all that was started is complete.
    pub fn complete(&self) -> Result<()> {
        let leases = lock(&self.0);
        let mut queues = leases.iter().filter_map(|lease| lease.1.upgrade());
        queues.try_for_each(|queue| lock(&queue).complete())
    }

    /// Copies between ranges of one length.
    pub fn copy(&self, dest: Local<'_>, source: Local<'_>) -> Result<()> {
        assert!(dest.len() == source.len() && dest.is_writable());
        let gpu = match (dest.gpu(), source.gpu()) {
            _ if dest.len() == 0 || dest.address() == source.address() => return Ok(()),
            (None, None) => {
                dest.span_mut().copy_from(source.span());
                return Ok(());
            }
            (Some(_), None)
                if matches!(dest.len(), 4 | 8) && dest.address().is_multiple_of(dest.len()) =>
            {
                let mut value = 0u64;
                let word = SpanMut::from(&mut bytes_of_mut(&mut value)[..dest.len()]);
                word.copy_from(source.span());
                return self.post(
                    dest,
                    amo(AmoKind::Swap, word.apply(amo(AmoKind::Fetch, 0))?),
                );
            }
            (Some(to), Some(from))
                if !ptr::eq(to, from) && !to.device.owns(source.address())? =>
            {
                // Queues of its own, so that copies in opposite ways cannot lock each other out.
                let onward = Self::default();
                return self.bounce(Direction::Put, source, |offset, piece| {
                    onward.copy(dest.part(offset, piece.len()).blocking(), piece)
                });
            }
            (Some(gpu), _) | (_, Some(gpu)) => gpu,
        };
        // SAFETY: they last, or else `with` completes the copy.
        let start =
            |queue: &mut DeviceQueue| unsafe { start_copy(queue.start(), gpu, dest, source) };
        self.with(gpu, dest.lasts() && source.lasts(), start)
    }

    /// Copies the blocks of `shape`, which each range spans: on a device in one step or, if they are
    /// turned round or change devices, in two.
    pub fn copy_strided(&self, dest: Local<'_>, source: Local<'_>, shape: Strided) -> Result<()> {
        let (len, strides) = (shape.len, [shape.dest_stride, shape.source_stride]);
        let Some(gpu) = dest.gpu().or(source.gpu()) else {
            dest.span_mut().copy_strided(source.span(), shape);
            return Ok(());
        };
        if shape.count == 1 || strides.iter().any(|it| it.unsigned_abs() < len) {
            let mut offsets = shape.offsets();
            return offsets
                .try_for_each(|(to, from)| self.copy(dest.part(to, len), source.part(from, len)));
        }
        let [dest_stride, source_stride] = strides.map(isize::abs);
        let (rising, is_turned) = (
            Strided {
                dest_stride,
                source_stride,
                ..shape
            },
            (strides[0] < 0) != (strides[1] < 0),
        );
        let is_foreign = |from: &Gpu| {
            Ok::<_, crate::base::Error>(!ptr::eq(gpu, from) && !gpu.device.owns(source.address())?)
        };
        if is_turned || source.gpu().map_or(Ok(false), is_foreign)? {
            let mut packed = vec![0; shape.total()];
            self.copy_strided(
                packed.as_mut_slice().into(),
                source,
                Strided {
                    dest_stride: len as isize,
                    ..rising
                },
            )?;
            if is_turned {
                packed = packed.rchunks(len).flatten().copied().collect();
            }
            return self.copy_strided(
                dest,
                packed.as_slice().into(),
                Strided {
                    source_stride: len as isize,
                    ..rising
                },
            );
        }
        assert!(dest.is_writable());
        // SAFETY: they last, or else `with` completes the copy.
        self.with(gpu, dest.lasts() && source.lasts(), |own| unsafe {
            let source = source.for_component().read_only();
            Ok(own
                .start()
                .copy_strided(dest.for_component(), source, rising)?)
        })
    }

    /// Starts to store each value in its word, in one piece. Panics unless they are all writable words
    /// of one device that last.
    pub fn store_words(&self, words: &[(Local<'_>, u64)]) -> Result<()> {
        let Some(gpu) = words.first().map(|it| it.0.gpu().expect("a device's word")) else {
            return Ok(());
        };
        let stores = Vec::from_iter(words.iter().map(|&(word, value)| {
            assert!(
                word.lasts() && word.is_writable() && word.gpu().is_some_and(|it| ptr::eq(it, gpu))
            );
            WordStore {
                address: word.address(),
                width: word.len(),
                value,
            }
        }));
        self.with(gpu, true, |own| {
            // SAFETY: the words are the device's, and last.
            Ok(unsafe { own.start().write_all(&stores) }?)
        })
    }

    /// Shows `local` to `carry` as pieces of host memory, each after its offset, to send or to
    /// fill. The device copies one piece while `carry` has another. All is complete on return.
    pub fn bounce(
        &self,
        direction: Direction,
        local: Local<'_>,
        mut carry: impl FnMut(usize, Local<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(gpu) = local.gpu() else {
            return carry(0, local);
        };
        assert!(direction == Direction::Put || local.is_writable());
        let size = Local::piece_size(local.len(), BOUNCE);
        self.with(gpu, false, |own| {
            let buffer = match &mut own.bounce {
                Some(buffer) => buffer,
                none => none.insert(gpu.device.allocate_pinned(2 * BOUNCE)?),
            };
            // SAFETY: the queue keeps its buffer, and is locked.
            let buffer = unsafe { Local::new(buffer.address()?, 2 * BOUNCE, None) };
            let mut unsent = None;
            for (number, (offset, piece)) in local.pieces(size).enumerate() {
                let event = number as u32 % 2;
                let half = buffer.part(event as usize * BOUNCE, piece.len());
                if direction == Direction::Get {
                    if number >= 2 {
                        own.queue.wait_for(event)?;
                    }
                    carry(offset, half)?;
                }
                let (dest, source) = direction.order(piece, half);
                // SAFETY: `with` completes the copy.
                unsafe { start_copy(own.start(), gpu, dest, source) }?;
                if local.len() > size {
                    own.queue.record(event)?;
                }
                if direction == Direction::Put
                    && let Some((offset, half)) = unsent.replace((offset, half))
                {
                    own.queue.wait_for(1 - event)?;
                    carry(offset, half)?;
                }
            }
            own.complete()?;
            unsent.map_or(Ok(()), |(offset, half)| carry(offset, half))
        })
    }

    /// It is complete on return.
    pub fn zero(&self, dest: Local<'_>) -> Result<()> {
        assert!(dest.is_writable());
        match dest.gpu() {
            None => {
                // SAFETY: the span is writable host memory.
                unsafe { dest.span_mut().as_ptr().write_bytes(0, dest.len()) };
                Ok(())
            }
            Some(gpu) => self.with(gpu, false, |own| {
                // SAFETY: `with` completes it.
                Ok(unsafe { own.start().zero(dest.for_component()) }?)
            }),
        }
    }

    /// Performs `amo` with the atomics of the memory's own kind, and returns the old value.
    pub fn fetch(&self, word: Local<'_>, amo: Amo) -> Result<u64> {
        match word.gpu() {
            None => word.apply(amo),
            Some(_) if amo.kind == AmoKind::Fetch => {
                let mut value = 0u64;
                let value = Local::from(&mut bytes_of_mut(&mut value)[..word.len()]);
                self.copy(value, word).and_then(|()| value.apply(amo))
            }
            Some(gpu) => self.with(gpu, true, |own| {
                // SAFETY: the word is the device's, and the call is complete on return.
                Ok(own.queue.fetch(unsafe { word.for_component() }, amo)?)
            }),
        }
    }

    /// The same, with no result.
    pub fn post(&self, word: Local<'_>, amo: Amo) -> Result<()> {
        let Some(gpu) = word.gpu() else {
            return word.apply(amo).map(drop);
        };
        // SAFETY: the word is the device's. It lasts, or else `with` completes the operation.
        self.with(gpu, word.lasts(), |own| unsafe {
            Ok(match amo.kind {
                AmoKind::Swap => own.start().write(word.for_component(), amo.operand),
                _ => own.start().post(word.for_component(), amo),
            }?)
        })
    }
}
