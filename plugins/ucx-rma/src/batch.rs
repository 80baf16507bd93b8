//! Small puts and non-fetching atomics over TCP, several to a message.
//!
//! A message costs a system call of some microseconds whatever it holds. So what the program is not
//! waiting for is held back until it polls, quiets or fetches, or the progress thread next looks.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use oxshmem_framework::transport::{Locked, Worker};

use crate::endpoint::Endpoint;
use crate::entry::Entry;
use crate::link::Counter;
use crate::message::{self, Content::Batch};

/// The longest put that joins a batch.
pub const LARGEST_ENTRY: usize = 8 << 10;
/// A batch goes once it is this long.
const FULL: usize = 32 << 10;
/// Blocking calls may be the flag that a peer awaits, and go at once until this many come in a row.
const STREAK: u32 = 16;

/// What a worker is holding back.
#[derive(Default)]
pub struct Batches {
    by_pe: BTreeMap<u32, (Arc<Endpoint>, Vec<u8>)>,
    /// There may be one that nobody is about to send.
    is_holding: bool,
    /// Blocking calls since the last fence or poll.
    pub streak: u32,
}

/// Adds to the endpoint's batch. Says if the caller must [`send`] it now.
pub fn add(
    worker: &mut Locked<impl Worker<State = Batches>>,
    endpoint: &Arc<Endpoint>,
    entry: Entry,
    is_blocking: bool,
) -> bool {
    worker.streak = worker.streak.saturating_add(is_blocking.into());
    let is_urgent = is_blocking && worker.streak <= STREAK;
    let new = || (endpoint.clone(), Vec::new());
    let (_, batch) = worker.by_pe.entry(endpoint.pe).or_insert_with(new);
    entry.append_to(batch);
    let is_due = is_urgent || batch.len() >= FULL;
    if !is_due {
        let was_holding = mem::replace(&mut worker.is_holding, true);
        worker.progress_soon(!was_holding);
    }
    is_due
}

/// Sends what is held for the endpoint, which must not be overtaken.
pub fn send(worker: &mut Locked<impl Worker<State = Batches>>, endpoint: &Endpoint) {
    if let Some((_, batch)) = worker.by_pe.remove(&endpoint.pe) {
        // SAFETY: there is no counter.
        unsafe { message::send(worker, endpoint, Batch(batch), None) };
    }
}

/// The same, and `arrived` falls once all that was sent to the endpoint has been handled.
///
/// # Safety
/// As for [`message::send`].
pub unsafe fn confirm(
    worker: &mut Locked<impl Worker<State = Batches>>,
    endpoint: &Endpoint,
    arrived: &Counter,
) {
    let batch = worker.by_pe.remove(&endpoint.pe).map_or(vec![], |it| it.1);
    // SAFETY: as the caller promises.
    unsafe { message::send(worker, endpoint, Batch(batch), Some(arrived)) };
}

#[inline]
pub fn send_all(worker: &mut Locked<impl Worker<State = Batches>>) {
    worker.streak = 0;
    if mem::take(&mut worker.is_holding) {
        while let Some((_, (endpoint, batch))) = worker.by_pe.pop_first() {
            // SAFETY: there is no counter.
            unsafe { message::send(worker, &endpoint, Batch(batch), None) };
        }
    }
}
