//! Copies and atomics on memory of any kind, through queues that belong to one user.
//!
//! # Safety
//! Each unsafe function needs its memory to be valid, and of the kind stated, until the operation
//! is complete.

use std::sync::{Arc, Mutex, Weak};

use oxshmem_framework::{Amo, AmoKind, Buffer, Error, Queue, Result};

use super::{Gpu, Memory, pins};
use crate::transfer::{Completion, Direction};
use crate::{copy, lock};

/// Half of a lane's pinned buffer.
const BOUNCE: usize = 2 << 20;

pub(super) struct Lane {
    queue: Arc<dyn Queue>,
    is_busy: bool,
    bounce: Option<Arc<dyn Buffer>>,
}

impl Lane {
    pub fn new(queue: Arc<dyn Queue>) -> Self {
        Self {
            queue,
            is_busy: false,
            bounce: None,
        }
    }

    fn start(&mut self) -> &dyn Queue {
        self.is_busy = true;
        &*self.queue
    }

    pub fn complete(&mut self) -> Result<()> {
        match std::mem::take(&mut self.is_busy) {
            true => self.queue.synchronize(),
            false => Ok(()),
        }
    }

    unsafe fn copy(&mut self, dest: Memory<'_>, source: Memory<'_>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.start().copy(dest.span(), source.span().read_only()) }
    }

    unsafe fn copy_long(&mut self, gpu: &Gpu, dest: Memory<'_>, source: Memory<'_>) -> Result<()> {
        let mut done = 0;
        while done < dest.len {
            let rest = [dest, source].map(|end| end.part(done, end.len - done));
            let [to, from] = rest.map(|end| pins::fastest_view(gpu, end));
            let len = to.len.min(from.len);
            // SAFETY: as the caller promises, and a pin lasts until its device's lanes are idle.
            unsafe { self.copy(to.part(0, len), from.part(0, len)) }?;
            done += len;
        }
        Ok(())
    }

    fn bounce(&mut self, gpu: &Gpu) -> Result<Memory<'static>> {
        let buffer = match &mut self.bounce {
            Some(buffer) => buffer,
            none => none.insert(gpu.device.allocate_pinned(2 * BOUNCE)?),
        };
        Ok(Memory::host(buffer.address()?, 2 * BOUNCE))
    }
}

/// A lane on each device that its user has needed. Those of different users never wait for each
/// other.
#[derive(Default)]
pub(crate) struct Lanes(Mutex<Vec<(usize, Weak<Mutex<Lane>>)>>);

impl Lanes {
    fn with<T>(&self, gpu: &Gpu, work: impl FnOnce(&mut Lane) -> Result<T>) -> Result<T> {
        let lane = || {
            let (mut leases, key) = (lock(&self.0), std::ptr::from_ref(gpu).addr());
            loop {
                let mut own = leases.iter().filter(|lease| lease.0 == key);
                if let Some(lane) = own.find_map(|lease| lease.1.upgrade()) {
                    return Ok(lane);
                }
                leases.retain(|lease| lease.1.strong_count() > 0);
                leases.push((key, gpu.lease()?));
            }
        };
        lane()
            .and_then(|lane| work(&mut lock(&lane)))
            .map_err(|error: Error| error.context(&gpu.description))
    }

    /// Opens the queue now, since a driver may not do that while a kernel waits for the queue.
    pub fn prepare(&self, gpu: Option<&Gpu>) -> Result<()> {
        gpu.map_or(Ok(()), |gpu| self.with(gpu, |_| Ok(())))
    }

    /// Returns once all that was started is complete.
    pub fn complete(&self) -> Result<()> {
        let leases = lock(&self.0);
        let mut lanes = leases.iter().filter_map(|lease| lease.1.upgrade());
        lanes.try_for_each(|lane| lock(&lane).complete())
    }

    /// Copies between ranges of one length. `completion` says until when `source` is needed, and
    /// from when a `dest` on the host is filled; one on a device is by [`complete`](Self::complete).
    pub unsafe fn copy(
        &self,
        dest: Memory<'_>,
        source: Memory<'_>,
        completion: Completion,
    ) -> Result<()> {
        if dest.len == 0 || dest.address == source.address {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        unsafe {
            let gpu = match (dest.gpu, source.gpu) {
                (None, None) => {
                    copy::bytes(dest.as_ptr(), source.as_ptr(), dest.len);
                    return Ok(());
                }
                (Some(gpu), None) if dest.is_word() => {
                    let value = match dest.len {
                        4 => source.as_ptr().cast::<u32>().read_unaligned().into(),
                        _ => source.as_ptr().cast::<u64>().read_unaligned(),
                    };
                    return self.with(gpu, |lane| lane.start().write(dest.span(), value));
                }
                (Some(to), Some(from))
                    if !std::ptr::eq(to, from) && !to.device.owns(source.address)? =>
                {
                    // Lanes of its own, so that copies in opposite ways cannot lock each other out.
                    let onward = Self::default();
                    return self.bounce(Direction::Put, source, |offset, piece| {
                        onward.copy_now(dest.part(offset, piece.len), piece)
                    });
                }
                (Some(gpu), _) | (_, Some(gpu)) => gpu,
            };
            self.with(gpu, |lane| {
                match dest.len < pins::LONG_COPY {
                    true => lane.copy(dest, source)?,
                    false => lane.copy_long(gpu, dest, source)?,
                }
                match completion {
                    Completion::OnReturn => lane.complete(),
                    Completion::AtQuiet => Ok(()),
                }
            })
        }
    }

    /// The same between a put's or a get's local buffer and memory at its other end. With
    /// [`Completion::OnReturn`] a get has filled its buffer, and a put is done with it.
    pub unsafe fn transfer(
        &self,
        direction: Direction,
        local: Memory<'_>,
        other: Memory<'_>,
        completion: Completion,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            match (direction, completion) {
                (Direction::Get, Completion::OnReturn) => self.copy_now(local, other),
                (Direction::Get, Completion::AtQuiet) => self.copy(local, other, completion),
                (Direction::Put, _) => self.copy(other, local, completion),
            }
        }
    }

    /// A copy that is complete on return.
    pub unsafe fn copy_now(&self, dest: Memory<'_>, source: Memory<'_>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.copy(dest, source, Completion::OnReturn) }?;
        dest.gpu
            .map_or(Ok(()), |gpu| self.with(gpu, Lane::complete))
    }

    /// Shows `local` to `carry` as pieces of host memory, each after its offset, to send or to
    /// fill. The device copies one piece while `carry` has another. All is complete on return.
    pub unsafe fn bounce(
        &self,
        direction: Direction,
        local: Memory<'_>,
        mut carry: impl FnMut(usize, Memory<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(gpu) = local.gpu else {
            return carry(0, local);
        };
        let size = local.piece_size(BOUNCE);
        self.with(gpu, |lane| {
            let buffer = lane.bounce(gpu)?;
            let mut unsent = None;
            for (number, (offset, piece)) in local.pieces(size).enumerate() {
                let event = number as u32 % 2;
                let half = buffer.part(event as usize * BOUNCE, piece.len);
                if direction == Direction::Get {
                    if number >= 2 {
                        lane.queue.wait_for(event)?;
                    }
                    carry(offset, half)?;
                }
                let (dest, source) = direction.order(piece, half);
                // SAFETY: as the caller promises, and the lane keeps its buffer.
                unsafe { lane.copy(dest, source) }?;
                if local.len > size {
                    lane.queue.record(event)?;
                }
                if direction == Direction::Put
                    && let Some((offset, half)) = unsent.replace((offset, half))
                {
                    lane.queue.wait_for(1 - event)?;
                    carry(offset, half)?;
                }
            }
            lane.complete()?;
            unsent.map_or(Ok(()), |(offset, half)| carry(offset, half))
        })
    }

    /// It is complete on return.
    pub unsafe fn zero(&self, dest: Memory<'_>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            let Some(gpu) = dest.gpu else {
                dest.as_ptr().write_bytes(0, dest.len);
                return Ok(());
            };
            self.with(gpu, |lane| {
                lane.start().zero(dest.span())?;
                lane.complete()
            })
        }
    }

    /// Performs `amo` with the atomics of the memory's own kind, and returns the old value.
    pub unsafe fn fetch(&self, word: Memory<'_>, amo: Amo) -> Result<u64> {
        // SAFETY: as the caller promises, and the copy to the local is complete on return.
        unsafe {
            match word.gpu {
                None => word.span().apply(amo),
                Some(_) if amo.kind == AmoKind::Fetch => {
                    let mut value = 0u64;
                    let value = Memory::host((&raw mut value).expose_provenance(), word.len);
                    self.copy(value, word, Completion::OnReturn)?;
                    value.span().apply(amo)
                }
                Some(gpu) => self.with(gpu, |lane| lane.queue.fetch(word.span(), amo)),
            }
        }
    }

    /// Starts the same, with no result.
    pub unsafe fn post(&self, word: Memory<'_>, amo: Amo) -> Result<()> {
        // SAFETY: as the caller promises.
        let span = unsafe { word.span() };
        match word.gpu {
            None => span.apply(amo).map(drop),
            Some(gpu) => self.with(gpu, |lane| match amo.kind {
                // SAFETY: the memory stays valid for as long as the component may use it.
                AmoKind::Swap => unsafe { lane.start().write(span, amo.operand) },
                // SAFETY: the memory stays valid for as long as the component may use it.
                _ => unsafe { lane.start().post(span, amo) },
            }),
        }
    }
}
