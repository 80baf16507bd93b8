//! Small puts and non-fetching atomics over TCP, several to a message.
//!
//! A message costs a system call of some microseconds whatever it holds. So what the program is not
//! waiting for is held back until it polls, quiets or fetches, or the progress thread next looks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{Ordering::Release, fence};
use std::{mem, ptr};

use oxshmem_framework::transport::AMO_KINDS;
use oxshmem_framework::{Amo, AmoKind, Result, Span, SpanMut};

use crate::endpoint::Endpoint;
use crate::message::{self, Content::Batch};
use crate::operation::Counter;
use crate::worker::Locked;

/// The longest put that joins a batch.
pub const LARGEST_ENTRY: usize = 8 << 10;
/// A batch goes once it is this long.
const FULL: usize = 32 << 10;
/// Blocking calls may be the flag that a peer awaits, and go at once until this many come in a row.
const STREAK: u32 = 16;

/// It travels as an address of 8 bytes, a length of 2, the kind of atomic or else 255, and the data.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub address: u64,
    /// `None` for a put.
    pub atomic: Option<AmoKind>,
    pub data: Span<'a>,
}

impl Entry<'_> {
    fn append_to(self, batch: &mut Vec<u8>) {
        let len = self.data.len();
        batch.reserve(11 + len);
        batch.extend(self.address.to_ne_bytes());
        batch.extend((len as u16).to_ne_bytes());
        batch.push(self.atomic.map_or(u8::MAX, |kind| kind as u8));
        // SAFETY: room is reserved, and the span can be read.
        unsafe {
            let end = batch.as_mut_ptr().add(batch.len());
            ptr::copy_nonoverlapping(self.data.as_ptr(), end, len);
            batch.set_len(batch.len() + len);
        }
    }
}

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
pub fn add(worker: &mut Locked, endpoint: &Arc<Endpoint>, entry: Entry, is_blocking: bool) -> bool {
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
pub fn send(worker: &mut Locked, endpoint: &Endpoint) {
    if let Some((_, batch)) = worker.by_pe.remove(&endpoint.pe) {
        // SAFETY: there is no counter.
        unsafe { message::send(worker, endpoint, Batch(batch), None) };
    }
}

/// The same, and `arrived` falls once all that was sent to the endpoint has been handled.
///
/// # Safety
/// As for [`message::send`].
pub unsafe fn confirm(worker: &mut Locked, endpoint: &Endpoint, arrived: &Counter) {
    let batch = worker.by_pe.remove(&endpoint.pe).map_or(vec![], |it| it.1);
    // SAFETY: as the caller promises.
    unsafe { message::send(worker, endpoint, Batch(batch), Some(arrived)) };
}

#[inline]
pub fn send_all(worker: &mut Locked) {
    worker.streak = 0;
    if mem::take(&mut worker.is_holding) {
        while let Some((_, (endpoint, batch))) = worker.by_pe.pop_first() {
            // SAFETY: there is no counter.
            unsafe { message::send(worker, &endpoint, Batch(batch), None) };
        }
    }
}

/// Performs a batch's entries in order.
///
/// # Safety
/// Their addresses can be written.
pub unsafe fn apply(mut batch: &[u8]) -> Result<()> {
    while let Some((&[address @ .., low, high, action], rest)) = batch.split_first_chunk::<11>() {
        let (data, rest) = rest.split_at(u16::from_ne_bytes([low, high]).into());
        let address = u64::from_ne_bytes(address);
        batch = rest;
        let Some(&kind) = AMO_KINDS.get(usize::from(action)) else {
            // SAFETY: as the caller promises.
            unsafe { store(address, data) };
            continue;
        };
        let operand = match data.try_into() {
            Ok(word) => u32::from_ne_bytes(word).into(),
            Err(_) => data.try_into().map_or(0, u64::from_ne_bytes),
        };
        let word = ptr::with_exposed_provenance_mut(address as usize);
        // SAFETY: as the caller promises.
        unsafe { SpanMut::new(word, data.len()) }.apply(Amo {
            kind,
            operand,
            compare: 0,
        })?;
    }
    Ok(())
}

/// Stores after all earlier puts.
///
/// # Safety
/// That many bytes at `address` can be written.
pub unsafe fn store(address: u64, bytes: &[u8]) {
    let dest = ptr::with_exposed_provenance_mut::<u8>(address as usize);
    fence(Release);
    // SAFETY: as the caller promises; any address is valid for no bytes.
    unsafe { SpanMut::new(dest, bytes.len()) }.copy_from(bytes.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_act_in_order_and_on_their_own_bytes() {
        let mut words = [7u32; 4];
        let start = words.as_mut_ptr().expose_provenance() as u64;
        let mut batch = Vec::new();
        for (index, atomic, value) in [
            (1, None, u32::MAX),
            (1, Some(AmoKind::Add), 3),
            (3, Some(AmoKind::Xor), 1),
        ] {
            let (address, bytes) = (start + 4 * index, value.to_ne_bytes());
            let data = bytes[..].into();
            Entry {
                address,
                atomic,
                data,
            }
            .append_to(&mut batch);
        }
        // SAFETY: the addresses are those of `words`.
        unsafe { apply(&batch) }.unwrap();
        assert_eq!(words, [7, 2, 7, 6]);
    }
}
