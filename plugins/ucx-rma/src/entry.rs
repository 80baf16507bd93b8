//! The entries of a batch: how they travel, and what their target does with them.

use std::ptr;
use std::sync::atomic::{Ordering::Release, fence};

use oxshmem_framework::transport::AMO_KINDS;
use oxshmem_framework::{Amo, AmoKind, Result, Span, SpanMut};

/// It travels as an address of 8 bytes, a length of 2, the kind of atomic or else 255, and the data.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub address: u64,
    /// `None` for a put.
    pub atomic: Option<AmoKind>,
    pub data: Span<'a>,
}

impl Entry<'_> {
    pub fn append_to(self, batch: &mut Vec<u8>) {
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
