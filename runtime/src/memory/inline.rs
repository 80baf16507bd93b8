//! The table through which `oxshmem/inline.h` does the smallest operations in the program itself.
//!
//! Programs are compiled against its layout. It is open only in a job in which everything is granted,
//! so that it stays simple. `fast` reads its spaces in any job.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::base::process::library_code;
use crate::base::{shared, zeroed};

/// More than the PEs of a node. Of two peers that fall on one entry, one takes the slow path.
pub(super) const PEERS: usize = 1024;
/// One more than the spaces that have a fast path, since a 0 ends the list.
pub(super) const SPACES: usize = 8;

shared! {
    /// `struct oxshmem_direct_1`. Its gate, the length of the library's code, is that of copies.
    #[repr(align(64))]
    pub struct First {
        code: AtomicUsize,
        copy_gate: AtomicUsize,
        ranges: [[AtomicUsize; 2]; 2],
        n_pes: AtomicUsize,
        mapped: [[AtomicUsize; 2]; PEERS],
    }

    /// `struct oxshmem_direct_2`.
    #[repr(align(64))]
    pub struct Table {
        word_gate: AtomicUsize,
        order_gate: AtomicUsize,
        /// The start of the data segment, and the address of the word that holds its end.
        data: [AtomicUsize; 2],
        unused: [AtomicUsize; 4],
        pub(super) spaces: [AtomicUsize; SPACES],
        pub first: First,
        pub(super) mapped_spaces: [[AtomicUsize; SPACES]; PEERS],
    }
}

pub static TABLE: Table = zeroed();
// The header pads its first structure by one word.
const _: () = assert!(std::mem::offset_of!(Table, mapped_spaces) == (16 + 7 + 2 * PEERS + 1) * 8);

/// A space's first page and its count of pages share a word, so that a thread which reads it while
/// another space takes the entry cannot see a range that is half of each.
const COUNT_BITS: u32 = 28;
const PAGE_BITS: u32 = 12;
/// An entry that is free, and does not end the list.
pub(super) const NO_SPACE: usize = 1 << COUNT_BITS;

/// The whole pages of a range, if they fit a word.
pub(super) fn pack(start: usize, len: usize) -> Option<usize> {
    let fits = start.is_multiple_of(1 << PAGE_BITS) && start >> (64 - COUNT_BITS + PAGE_BITS) == 0;
    fits.then(|| start >> PAGE_BITS << COUNT_BITS | (len >> PAGE_BITS).min(NO_SPACE - 1))
}

#[inline(always)]
pub(super) fn unpack(entry: usize) -> (usize, usize) {
    (
        entry >> COUNT_BITS << PAGE_BITS,
        (entry % NO_SPACE) << PAGE_BITS,
    )
}

/// `mapped` has each PE's heap and variables.
pub(super) fn open(mapped: &[[usize; 2]]) {
    let first = &TABLE.first;
    for (own, base) in first
        .mapped
        .as_flattened()
        .iter()
        .zip(mapped.as_flattened())
    {
        own.store(*base, Relaxed);
    }
    set_data_segment(None);
    first.n_pes.store(mapped.len().min(PEERS), Relaxed);
    first.code.store(library_code().start, Relaxed);
    for gate in [&first.copy_gate, &TABLE.word_gate, &TABLE.order_gate] {
        gate.store(library_code().len(), Release);
    }
}

fn set_data_segment(segment: Option<(usize, &'static AtomicUsize)>) {
    static NONE: AtomicUsize = AtomicUsize::new(0);
    let (start, end) = segment.unwrap_or((0, &NONE));
    TABLE.data[0].store(start, Relaxed);
    TABLE.data[1].store(end.as_ptr().expose_provenance(), Relaxed);
}

pub(super) fn close() {
    for gate in [&TABLE.first.copy_gate, &TABLE.word_gate, &TABLE.order_gate] {
        gate.store(0, Relaxed);
    }
}

/// From now on a copy is inlined only if its local buffer is in the data segment.
pub(super) fn admit_devices(data_segment: Option<(usize, &'static AtomicUsize)>) {
    set_data_segment(data_segment);
    TABLE.first.copy_gate.store(0, Release);
}

/// Whether the CPU's fences are all that the default context needs.
pub(crate) fn set_order_gate(is_open: bool) {
    let gate = TABLE.word_gate.load(Acquire);
    TABLE
        .order_gate
        .store(if is_open { gate } else { 0 }, Relaxed);
}

pub(super) fn set_range(number: usize, start: usize, len: usize) {
    let [own_start, own_len] = &TABLE.first.ranges[number];
    own_start.store(start, Relaxed);
    own_len.store(len, Relaxed);
}

/// What [`admit_devices`] stored.
#[inline(always)]
pub(super) fn data_segment() -> [usize; 2] {
    [0, 1].map(|index| TABLE.data[index].load(Relaxed))
}
