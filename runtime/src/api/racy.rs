//! Accesses to memory that another PE or thread may be writing.
//!
//! A word is moved by a relaxed atomic, and anything else by a call that the compiler cannot see
//! into. So a race gives an unspecified value, which plain data can hold, and nothing worse.
//!
//! # Safety
//! Every pointer is valid for the CPU, for its count of elements, and aligned.

use std::arch::asm;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use bytemuck::Pod;

#[inline(always)]
pub(super) unsafe fn copy<T: Pod>(dest: *mut T, source: *const T, count: usize) {
    macro_rules! word {
        ($atomic:ty) => {{
            let value = <$atomic>::from_ptr(source.cast_mut().cast()).load(Relaxed);
            <$atomic>::from_ptr(dest.cast()).store(value, Relaxed);
        }};
    }
    // SAFETY: as the caller promises. A relaxed load of a word is allowed on read-only memory.
    unsafe {
        match (count, size_of::<T>(), align_of::<T>()) {
            (1, 1, 1) => word!(AtomicU8),
            (1, 2, 2) => word!(AtomicU16),
            (1, 4, 4) => word!(AtomicU32),
            (1, 8, 8) => word!(AtomicU64),
            _ => opaque_copy(dest.cast(), source.cast(), count * size_of::<T>()),
        }
    }
}

/// [`copy`] for a value that can stay in a register.
#[inline(always)]
pub(super) unsafe fn load<T: Pod>(source: *const T) -> T {
    macro_rules! word {
        ($atomic:ty) => {
            bytemuck::cast(<$atomic>::from_ptr(source.cast_mut().cast()).load(Relaxed))
        };
    }
    // SAFETY: as the caller promises.
    unsafe {
        match (size_of::<T>(), align_of::<T>()) {
            (4, 4) => word!(AtomicU32),
            (8, 8) => word!(AtomicU64),
            _ => {
                let mut value = T::zeroed();
                copy(&raw mut value, source, 1);
                value
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn store<T: Pod>(dest: *mut T, value: T) {
    macro_rules! word {
        ($atomic:ty) => {
            <$atomic>::from_ptr(dest.cast()).store(bytemuck::cast(value), Relaxed)
        };
    }
    // SAFETY: as the caller promises.
    unsafe {
        match (size_of::<T>(), align_of::<T>()) {
            (4, 4) => word!(AtomicU32),
            (8, 8) => word!(AtomicU64),
            _ => copy(dest, &raw const value, 1),
        }
    }
}

#[inline(always)]
unsafe fn opaque_copy(dest: *mut c_void, source: *const c_void, len: usize) {
    let mut memmove: unsafe extern "C" fn(_, _, _) -> _ = libc::memmove;
    // SAFETY: the block has no instructions, and the caller vouches for both ranges.
    unsafe {
        asm!("/* {} */", inout(reg) memmove, options(readonly, nostack, preserves_flags));
        memmove(dest, source, len);
    }
}

/// Makes the compiler forget where the data at `written` came from.
#[inline(always)]
pub(super) fn launder<T>(written: *mut T) {
    // SAFETY: the block has no instructions.
    unsafe { asm!("/* {} */", in(reg) written, options(nostack, preserves_flags)) };
}
