//! An operation that has returned to the program and has not been performed yet.

use std::time::Instant;

use oxshmem_framework::{Result, SpanMut};

use super::buffers::Fingerprint;
use crate::context::CtxHandle;
use crate::copy::Blocks;
use crate::failure::{Op, bail};
use crate::observe::{Atomic, Event, Fetched, What};
use crate::transfer::Completion;
use crate::world::World;

/// The context of a put, get or atomic, and its PE as that context numbers it.
pub(super) type Route = (CtxHandle, i32);

pub(super) fn route(what: &What) -> Option<Route> {
    match *what {
        What::Put(transfer) | What::Get(transfer) => Some((transfer.ctx, transfer.pe)),
        What::Atomic(atomic) => Some((atomic.ctx, atomic.pe)),
        _ => None,
    }
}

/// The local bytes that a get or an atomic fills.
pub(super) fn filled(what: &What) -> Option<(*mut u8, usize)> {
    match *what {
        What::Get(get) => Some((get.dest, get.blocks.len)),
        What::Atomic(Atomic {
            fetched: Fetched::Stored(result),
            width,
            ..
        }) => Some((result, width)),
        _ => None,
    }
}

/// The bytes that holding the operation takes. `None` if it must be complete on return, or is wrong
/// and is left to the routine to refuse.
pub(super) fn cost(world: &World, what: &What) -> Option<usize> {
    let is_symmetric = |(address, len)| world.segments.find(address, len).is_some();
    let is_word =
        |address: usize, width| address.is_multiple_of(width) && is_symmetric((address, width));
    match *what {
        What::Put(put) => {
            let blocks = put.blocks;
            let has_dest = blocks.is_empty()
                || is_symmetric(blocks.extent(put.dest.addr(), blocks.dest_stride));
            let has_signal = put
                .signal
                .is_none_or(|it| is_word(it.address.addr(), 8) && it.amo().is_ok());
            (has_dest && has_signal).then(|| blocks.len.saturating_mul(blocks.count))
        }
        What::Get(get) if get.completion == Completion::AtQuiet && !get.blocks.is_empty() => {
            is_symmetric((get.source.addr(), get.blocks.len)).then_some(0)
        }
        What::Atomic(atomic) if atomic.fetched != Fetched::Returned => {
            is_word(atomic.target.addr(), atomic.width).then_some(0)
        }
        _ => None,
    }
}

pub(super) struct Held {
    pub event: Event,
    pub route: Route,
    /// In the job.
    pub pe: u32,
    /// The fences on its context before it.
    pub fences: u64,
    pub due: Instant,
    /// Something later has taken effect, so that a quiet leaves the program time to notice.
    pub is_overtaken: bool,
    /// A put's blocks, end to end.
    pub data: Vec<u8>,
    /// The buffer that it is to fill, unless another call fills that too.
    pub buffer: Option<Fingerprint>,
}

impl Held {
    /// # Safety
    /// The call is in progress, has a [`cost`], and its buffers are host memory.
    pub unsafe fn new(
        op: Op,
        event: &Event,
        route: Route,
        fences: u64,
        due: Instant,
    ) -> Result<Self> {
        let mut data = Vec::new();
        if let What::Put(put) = event.what
            && !put.blocks.is_empty()
        {
            data.resize(put.blocks.len * put.blocks.count, 0);
            let dest_stride = put.blocks.len as isize;
            // SAFETY: there is room for the blocks, and the program vouches for the source.
            unsafe {
                Blocks {
                    dest_stride,
                    ..put.blocks
                }
                .copy(data.as_mut_ptr(), put.source)
            };
        }
        Ok(Self {
            event: *event,
            route,
            pe: op.on(route.0)?.world_pe(route.1)?,
            fences,
            due,
            is_overtaken: false,
            data,
            // SAFETY: the buffer is the library's until a quiet, which performs the operation.
            buffer: filled(&event.what).map(|(start, len)| unsafe { Fingerprint::of(start, len) }),
        })
    }

    /// Completes it, on a context that any thread may use.
    pub fn perform(&self, op: Op) -> Result<()> {
        if self.buffer.as_ref().is_some_and(Fingerprint::has_changed) {
            bail!("the buffer that this call is to fill was changed before a quiet completed it");
        }
        let (issuer, pe) = (op.on(CtxHandle::collective())?, self.pe);
        match self.event.what {
            What::Put(put) => {
                let source_stride = put.blocks.len as isize;
                let blocks = Blocks {
                    source_stride,
                    ..put.blocks
                };
                // SAFETY: `data` holds the blocks.
                unsafe {
                    issuer.put_blocks(
                        put.dest,
                        self.data.as_ptr(),
                        blocks,
                        pe,
                        Completion::OnReturn,
                    )
                }?;
                if let Some(signal) = put.signal {
                    issuer.fence()?;
                    issuer.post(signal.address.cast(), 8, signal.amo()?, pe)?;
                }
            }
            // SAFETY: the destination is valid until the program's quiet, which waits for this.
            What::Get(get) => unsafe { issuer.get_blocks(get.dest, get.source, get.blocks, pe) }?,
            What::Atomic(atomic) => {
                let old = issuer.fetch(atomic.target, atomic.width, atomic.amo, pe)?;
                if let Fetched::Stored(result) = atomic.fetched {
                    // SAFETY: as for a get.
                    unsafe { SpanMut::new(result, atomic.width) }.store_word(old);
                }
            }
            _ => unreachable!("nothing else has a cost"),
        }
        issuer.quiet_pe(pe)
    }
}
