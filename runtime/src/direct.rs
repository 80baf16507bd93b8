//! The fast path: where the selected components allow it, a symmetric address becomes the address
//! of a peer's copy by a range test and a table look-up.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use oxshmem_framework::Segment;

/// The two things that are granted apart.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Rma,
    Amo,
}

/// For one PE, by [`Access`] and segment: where the segment is mapped, or 0 without a grant.
pub(crate) type Grants = [[usize; 4]; 2];

struct Range {
    base: AtomicUsize,
    len: AtomicUsize,
}

/// The segment's number and the offset in it, if all `len` bytes are in one of the table's.
#[inline(always)]
fn find(address: usize, len: usize) -> Option<(usize, usize)> {
    for (segment, range) in TABLE.ranges.iter().enumerate() {
        let (offset, end) = (
            address.wrapping_sub(range.base.load(Relaxed)),
            range.len.load(Relaxed),
        );
        if offset < end {
            return (len <= end - offset).then_some((segment, offset));
        }
    }
    None
}

/// One cache line. It changes only in collective calls, which the program orders against others.
#[repr(C, align(64))]
struct Table {
    /// 0 sends every call down the slow path.
    n_pes: AtomicUsize,
    grants: AtomicPtr<Grants>,
    /// By segment: the heap, then the statics.
    ranges: [Range; 2],
}

static TABLE: Table = Table {
    n_pes: AtomicUsize::new(0),
    grants: AtomicPtr::new(ptr::null_mut()),
    ranges: [const {
        Range {
            base: AtomicUsize::new(0),
            len: AtomicUsize::new(0),
        }
    }; 2],
};

/// # Safety
/// `grants`, and the mappings in it, stay valid until [`close`].
pub(crate) unsafe fn open(grants: &[Grants]) {
    TABLE.grants.store(grants.as_ptr().cast_mut(), Relaxed);
    TABLE.n_pes.store(grants.len(), Relaxed);
}

pub(crate) fn close() {
    TABLE.n_pes.store(0, Relaxed);
}

pub(crate) fn set_range(segment: Segment, base: usize, len: usize) {
    if let Some(range) = TABLE.ranges.get(segment.0 as usize) {
        range.base.store(base, Relaxed);
        range.len.store(len, Relaxed);
    }
}

/// Where `len` bytes at a symmetric `address` of `pe` are in this process, if that is granted.
#[inline(always)]
pub(crate) fn translate(
    access: Access,
    address: usize,
    len: usize,
    pe: usize,
) -> Option<NonNull<u8>> {
    if pe >= TABLE.n_pes.load(Relaxed) {
        return None;
    }
    let (segment, offset) = find(address, len)?;
    // SAFETY: the table has `n_pes` entries while it is open.
    let base = unsafe { (*TABLE.grants.load(Relaxed).add(pe))[access as usize][segment] };
    let base = NonNull::new(ptr::with_exposed_provenance_mut::<u8>(base))?;
    // SAFETY: the segment is mapped there, and the offset is within it.
    Some(unsafe { base.add(offset) })
}

/// True if the bytes are certainly symmetric. False leaves the question to the slow path.
#[inline(always)]
pub(crate) fn is_symmetric(address: usize, len: usize) -> bool {
    TABLE.n_pes.load(Relaxed) != 0 && find(address, len).is_some()
}
