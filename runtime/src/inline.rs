//! The table through which `oxshmem/inline.h` does the smallest operations in the program itself.
//!
//! It is `direct.rs`'s, cut down to a job in which everything is granted, so that the
//! layout that programs are compiled against stays simple.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::direct::{Access, Grants};
use crate::observe::library_code;

/// `struct oxshmem_direct_1`.
#[repr(C, align(64))]
pub struct Table {
    code: AtomicUsize,
    code_len: AtomicUsize,
    ranges: [[AtomicUsize; 2]; 2],
    n_pes: AtomicUsize,
    mapped: [[AtomicUsize; 2]; 1024],
}

// SAFETY: it holds only atomics, for which zero is a value.
pub static TABLE: Table = unsafe { std::mem::zeroed() };

/// # Safety
/// The default context is bare, and `grants`, by PE, stay valid until [`close`].
pub(crate) unsafe fn open(grants: &[Grants]) {
    for (mapped, grants) in TABLE.mapped.iter().zip(grants) {
        for (base, &granted) in mapped.iter().zip(&grants[Access::Amo as usize]) {
            base.store(granted, Relaxed);
        }
    }
    let (code, n_pes) = (library_code(), grants.len().min(TABLE.mapped.len()));
    TABLE.n_pes.store(n_pes, Relaxed);
    TABLE.code.store(code.start, Relaxed);
    TABLE.code_len.store(code.len(), Release);
}

pub(crate) fn close() {
    TABLE.code_len.store(0, Relaxed);
}

pub(crate) fn set_range(number: usize, start: usize, len: usize) {
    let [own_start, own_len] = &TABLE.ranges[number];
    own_start.store(start, Relaxed);
    own_len.store(len, Relaxed);
}
