//! What C's arguments are to the runtime.

use std::{ptr, slice};

use runtime::routines::Target;

/// A symmetric address, which the runtime checks.
pub type Symmetric = Target<false>;

/// An array that may be NULL, and is then empty.
///
/// # Safety
/// Otherwise it has `count` elements.
pub unsafe fn array<'a, T>(start: *const T, count: usize) -> &'a [T] {
    match start.is_null() || count > isize::MAX as usize / size_of::<T>() {
        true => &[],
        // SAFETY: as the caller promises.
        false => unsafe { slice::from_raw_parts(start, count) },
    }
}

pub fn pointer(address: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address)
}
