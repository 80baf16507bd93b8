//! Completion queues.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use oxshmem_framework::transport::Turn;
use oxshmem_framework::{Error, Result};
use rdma_sys::*;

use crate::device::Device;
use crate::verbs::{Owned, cannot, status};

/// A completion queue, with a completion channel of its own.
pub struct Completions(pub Arc<Owned<ibv_cq>>);

impl Completions {
    pub fn new(device: &Device, depth: u32) -> Result<Self> {
        let context = &device.context;
        // SAFETY: the channel refers to its context alone, and the queue to its channel.
        let queue = unsafe {
            let channel = verbs().ibv_create_comp_channel(context.raw());
            let channel = Owned::new(
                channel,
                verbs().ibv_destroy_comp_channel,
                vec![context.clone()],
            );
            let channel = channel.map_err(cannot("make a completion channel"))?;
            let queue =
                verbs().ibv_create_cq(context.raw(), depth as c_int, null_mut(), channel.raw(), 0);
            Owned::new(queue, verbs().ibv_destroy_cq, vec![channel])
        };
        let failure = cannot(format!("make a queue of {depth} completions"));
        Ok(Self(queue.map_err(failure)?))
    }

    /// Handles a batch of completions, and says whether there were any.
    pub fn poll(&self, handle: impl FnMut(&ibv_wc) -> Result<()>) -> Result<bool> {
        const BATCH: usize = 16;
        let mut batch = MaybeUninit::<[ibv_wc; BATCH]>::uninit();
        let first = batch.as_mut_ptr().cast();
        // SAFETY: the queue is alive, and there is room for a batch.
        let count = unsafe { ibv_poll_cq(self.0.raw(), BATCH as c_int, first) };
        let count = usize::try_from(count)
            .map_err(|_| Error::failed("the RDMA device's completion queue has failed"))?;
        // SAFETY: it filled this many.
        let filled = unsafe { std::slice::from_raw_parts(first, count) };
        filled.iter().try_for_each(handle)?;
        Ok(count > 0)
    }

    /// Has the next completion wake the progress thread. Those already queued do not.
    pub fn arm(&self, turn: &mut Turn) -> Result<()> {
        let queue = self.0.raw();
        // SAFETY: the queue and its channel are alive. Only this thread reads the channel's events,
        // so it does not block, and none is left unacknowledged.
        unsafe {
            let channel = (*queue).channel;
            if turn.watch(BorrowedFd::borrow_raw((*channel).fd)) {
                status(verbs().ibv_get_cq_event(channel, &mut null_mut(), &mut null_mut()))
                    .map_err(cannot("read a completion event"))?;
                verbs().ibv_ack_cq_events(queue, 1);
            }
            status(ibv_req_notify_cq(queue, 0)).map_err(cannot("ask for a completion event"))
        }
    }

    /// The progress thread's turn at a queue that is its alone. A flood does not hold it up.
    pub fn serve(
        &self,
        turn: &mut Turn,
        mut handle: impl FnMut(&ibv_wc) -> Result<()>,
    ) -> Result<()> {
        self.arm(turn)?;
        for _ in 0..64 {
            if !self.poll(&mut handle)? {
                return Ok(());
            }
        }
        turn.within(Duration::ZERO);
        Ok(())
    }
}
