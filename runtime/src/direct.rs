//! The fast path: where the selected components allow it, a symmetric address becomes the address
//! of a peer's copy by a range test and a table look-up.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, fence};

use crate::collectives::Board;
use crate::inline;

/// The two things that are granted apart.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Rma,
    Amo,
}

/// Whether a call may be one of a poll's, which take the fast path only after [`open_reads`].
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Other,
    Read,
}

/// For one PE, by [`Access`] and by segment or range: where that is mapped, or 0 without a grant.
pub(crate) type Grants = [[usize; 4]; 2];

struct Range {
    base: AtomicUsize,
    len: AtomicUsize,
}

/// The range's number and the offset in it, if all `len` bytes are in one of the table's.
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

/// One peer's grants for the table's ranges.
#[repr(C, align(64))]
struct Peer {
    /// By [`Purpose`]: the PE's number plus one, or 0 in an unused entry.
    tags: [AtomicUsize; 2],
    bases: [[AtomicUsize; 2]; 2],
}

/// More than the PEs of a node. Of two peers that fall on one entry, one takes the slow path.
const PEERS: usize = 1024;

/// It changes only in collective calls, which the program orders against others.
///
/// Entries are found by the low bits of the PE's number, at a fixed address. A table of all PEs
/// would take a pointer, and one more load before every store.
#[repr(C)]
struct Table {
    /// The heap, then the main run of variables.
    ranges: [Range; 2],
    is_open: AtomicBool,
    are_reads_open: AtomicBool,
    world_board: AtomicPtr<Board>,
    peers: [Peer; PEERS],
}

// SAFETY: it holds only atomics, for which zero is a value.
static TABLE: Table = unsafe { std::mem::zeroed() };

/// # Safety
/// The mappings in the grants stay valid until [`close`].
pub(crate) unsafe fn open<'a>(peers: impl Iterator<Item = (u32, &'a Grants)>) {
    for (pe, grants) in peers {
        let peer = &TABLE.peers[pe as usize % PEERS];
        for (bases, granted) in peer.bases.iter().zip(grants) {
            for (base, &granted) in bases.iter().zip(granted) {
                base.store(granted, Relaxed);
            }
        }
        peer.tags[Purpose::Other as usize].store(pe as usize + 1, Relaxed);
    }
    TABLE.is_open.store(true, Relaxed);
}

/// Lets reads take the fast path too. `pes` are those that [`open`] was given, in its order.
pub(crate) fn open_reads(pes: &[u32]) {
    for &pe in pes {
        let peer = &TABLE.peers[pe as usize % PEERS];
        peer.tags[Purpose::Read as usize].store(pe as usize + 1, Relaxed);
    }
    TABLE.are_reads_open.store(true, Relaxed);
}

/// Lets `shmem_barrier_all` go straight to the world team's board, and spin there.
///
/// # Safety
/// `board` stays valid until [`close`].
pub(crate) unsafe fn open_barrier(board: &Board) {
    TABLE
        .world_board
        .store(ptr::from_ref(board).cast_mut(), Relaxed);
}

#[inline(always)]
pub(crate) fn world_board() -> Option<&'static Board> {
    // SAFETY: it is null or valid until the table is closed.
    unsafe { TABLE.world_board.load(Relaxed).as_ref() }
}

/// Sends every call down the slow path.
///
/// The caller has stored its reason. A thread that opens the table meanwhile fences and looks for
/// that, and then one of the two closes it.
pub(crate) fn close() {
    fence(SeqCst);
    inline::close();
    TABLE.is_open.store(false, Relaxed);
    TABLE.are_reads_open.store(false, Relaxed);
    TABLE.world_board.store(ptr::null_mut(), Relaxed);
    let tags = TABLE.peers.iter().flat_map(|peer| &peer.tags);
    // A store to every entry would bring all the table's pages in.
    for tag in tags.filter(|tag| tag.load(Relaxed) != 0) {
        tag.store(0, Relaxed);
    }
}

pub(crate) fn set_range(number: usize, base: usize, len: usize) {
    TABLE.ranges[number].base.store(base, Relaxed);
    TABLE.ranges[number].len.store(len, Relaxed);
}

/// Where `len` bytes at a symmetric `address` of `pe` are in this process, if that is granted.
#[inline(always)]
pub(crate) fn translate(
    access: Access,
    purpose: Purpose,
    address: usize,
    len: usize,
    pe: usize,
) -> Option<NonNull<u8>> {
    let peer = &TABLE.peers[pe % PEERS];
    if peer.tags[purpose as usize].load(Relaxed) != pe + 1 {
        return None;
    }
    let (segment, offset) = find(address, len)?;
    let base = peer.bases[access as usize][segment].load(Relaxed);
    let base = NonNull::new(ptr::with_exposed_provenance_mut::<u8>(base))?;
    // SAFETY: the segment is mapped there, and the offset is within it.
    Some(unsafe { base.add(offset) })
}

/// [`translate`] for bytes that are known to lie within one allocated block.
#[inline(always)]
pub(crate) fn translate_block(
    access: Access,
    purpose: Purpose,
    address: usize,
    pe: usize,
) -> Option<NonNull<u8>> {
    let (peer, heap) = (&TABLE.peers[pe % PEERS], &TABLE.ranges[0]);
    let offset = address.wrapping_sub(heap.base.load(Relaxed));
    if peer.tags[purpose as usize].load(Relaxed) != pe + 1 || offset >= heap.len.load(Relaxed) {
        return None;
    }
    let base = peer.bases[access as usize][0].load(Relaxed);
    let base = NonNull::new(ptr::with_exposed_provenance_mut::<u8>(base))?;
    // SAFETY: the heap is mapped there, and the offset is within it.
    Some(unsafe { base.add(offset) })
}

/// Runs the loads of a blocking get. What the caller does next comes after them, so that a flag
/// which it has got vouches for the data that was put before the flag.
#[inline(always)]
pub(crate) fn acquiring<T>(get: impl FnOnce() -> T) -> T {
    let value = get();
    fence(Acquire);
    value
}

#[inline(always)]
pub(crate) fn are_reads_open() -> bool {
    TABLE.are_reads_open.load(Relaxed)
}

/// True if the bytes are certainly symmetric. False leaves the question to the slow path.
#[inline(always)]
pub(crate) fn is_symmetric(address: usize, len: usize) -> bool {
    is_open() && find(address, len).is_some()
}

/// False while calls are observed, or a buffer may be on a device.
#[inline(always)]
pub(crate) fn is_open() -> bool {
    TABLE.is_open.load(Relaxed)
}
