//! Small puts and non-fetching atomics over TCP, several to a message.
//!
//! A message costs a system call of some microseconds whatever it holds. So what the program is not
//! waiting for is held back until it polls, quiets or fetches, or the progress thread next looks.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, fence};

use oxshmem_framework::{Amo, AmoKind, Result, Span, SpanMut};

use crate::endpoint::Endpoint;

/// The longest put that joins a batch.
pub const LARGEST_ENTRY: usize = 8 << 10;
/// A batch goes once it is this long.
const FULL: usize = 32 << 10;
/// Blocking calls may be the flag that a peer awaits, and go at once until this many come in a row.
const STREAK: u32 = 16;

/// An entry is an address of 8 bytes, a length of 2, an index into this table, and its data.
const ACTIONS: [Option<AmoKind>; 6] = [
    None,
    Some(AmoKind::Swap),
    Some(AmoKind::Add),
    Some(AmoKind::And),
    Some(AmoKind::Or),
    Some(AmoKind::Xor),
];

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub address: u64,
    /// `None` for a put.
    pub atomic: Option<AmoKind>,
    pub data: Span<'a>,
}

impl Entry<'_> {
    fn append_to(self, batch: &mut Vec<u8>) {
        let action = ACTIONS.iter().position(|it| *it == self.atomic);
        let len = self.data.len();
        batch.reserve(11 + len);
        batch.extend(self.address.to_ne_bytes());
        batch.extend((len as u16).to_ne_bytes());
        batch.push(action.expect("the atomic needs no reply") as u8);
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
pub struct Outbox {
    batches: BTreeMap<u32, (Arc<Endpoint>, Vec<u8>)>,
    /// Blocking calls since the last fence or poll.
    pub streak: u32,
}

impl Outbox {
    /// Says if the batch must go now.
    pub fn add(&mut self, endpoint: &Arc<Endpoint>, entry: Entry<'_>, is_blocking: bool) -> bool {
        let new = || (endpoint.clone(), Vec::new());
        let (_, batch) = self.batches.entry(endpoint.pe).or_insert_with(new);
        entry.append_to(batch);
        self.streak = self.streak.saturating_add(is_blocking.into());
        batch.len() >= FULL || (is_blocking && self.streak <= STREAK)
    }

    pub fn take(&mut self, pe: u32) -> Option<Vec<u8>> {
        self.batches.remove(&pe).map(|(_, batch)| batch)
    }

    pub fn take_any(&mut self) -> Option<(Arc<Endpoint>, Vec<u8>)> {
        self.batches.pop_first().map(|(_, held)| held)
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
        let Some(kind) = ACTIONS[usize::from(action)] else {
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

/// Stores after all earlier puts, and an aligned word in one access: `memcpy` may write a word
/// twice, and so undo what a thread that saw the first write stored in between.
///
/// # Safety
/// That many bytes at `address` can be written.
pub unsafe fn store(address: u64, bytes: &[u8]) {
    let dest = ptr::with_exposed_provenance_mut::<u8>(address as usize);
    fence(Release);
    macro_rules! try_as {
        ($($atomic:ty: $int:ty),*) => {$(
            if let Ok(word) = bytes.try_into() && dest.cast::<$atomic>().is_aligned() {
                // SAFETY: the word is valid and aligned.
                let target = unsafe { <$atomic>::from_ptr(dest.cast()) };
                return target.store(<$int>::from_ne_bytes(word), Relaxed);
            }
        )*};
    }
    try_as!(AtomicU64: u64, AtomicU32: u32, AtomicU16: u16);
    // SAFETY: as the caller promises; any address is valid for no bytes.
    unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), dest, bytes.len()) }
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
