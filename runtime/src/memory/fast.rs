//! The fast path: where the selected components allow it, a symmetric address becomes the address
//! of a peer's copy by a range test and a table look-up.
//!
//! The heap and the main run of variables are tried first, in the caller's own code. A second look,
//! out of line, takes in spaces, and local buffers that might have been a device's.

use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use bytemuck::Pod;
use oxshmem_framework::SpanMut;

use super::arena::{Access, Arena};
use super::inline::{self, NO_SPACE, PEERS, SPACES};
use super::local::{Local, UserBuffer};
use super::word::Word;
use crate::base::{lock, process, shared, zeroed};

/// What a call does. Each is opened apart.
#[derive(Clone, Copy)]
pub(crate) enum Gate {
    /// It has no local buffer.
    Word,
    /// The same, and it may be one of a poll's.
    WordRead,
    /// It has a local buffer. Closed once that may be on a device.
    Copy,
    CopyRead,
}

const IS_OPEN: u32 = 1;
const ARE_READS_OPEN: u32 = 2;
const HAS_DEVICES: u32 = 4;

shared! {
    #[repr(align(64))]
    struct Peer {
        /// By [`Gate`]: the PE's number plus one if it is open.
        tags: [AtomicUsize; 4],
        /// By [`Access`] and by range: where that is mapped, or 0 without a grant.
        bases: [[AtomicUsize; 2]; 2],
    }

    /// Entries are found by the low bits of the PE's number, at a fixed address. A table of all PEs
    /// would take a pointer, and one more load before every store.
    struct Table {
        /// The start and length of the heap, then of the main run of variables.
        ranges: [[AtomicUsize; 2]; 2],
        state: AtomicU32,
        /// A bit for each space whose atomics are granted too.
        space_atomics: AtomicU32,
        /// This PE's number, and the job's size. The job has them too, at the end of more loads.
        place: [AtomicU32; 2],
        /// The main run's offset among the variables.
        main_run: AtomicUsize,
        peers: [Peer; PEERS],
    }
}

static TABLE: Table = zeroed();
/// The entries that are in use, and the lock on changes.
static OPEN_PES: Mutex<Vec<u32>> = Mutex::new(Vec::new());

fn granted_base(arena: &Arena, access: Access, pe: u32) -> Option<usize> {
    let neighbour = arena
        .neighbour(pe)
        .filter(|it| it.grants[access as usize])?;
    let mapping = neighbour
        .mapping
        .as_ref()
        .filter(|it| it.kind().gpu().is_none());
    mapping.map(|mapping| mapping.address())
}

/// Lets calls take the fast path until [`close`], which comes before the arenas go. Reads take it
/// only in a job that `is_plain`: in another they have to be watched for polling.
pub(super) fn open(heap: &Arena, statics: &Arena, main_run: usize, is_plain: bool) {
    let bases = |access, pe| {
        let variables = granted_base(statics, access, pe).map(|base| base + main_run);
        [granted_base(heap, access, pe), variables].map(Option::unwrap_or_default)
    };
    TABLE.place[0].store(heap.job.pe, Relaxed);
    TABLE.place[1].store(heap.job.n_pes, Relaxed);
    TABLE.main_run.store(main_run, Relaxed);
    let pes = &mut *lock(&OPEN_PES);
    for (pe, _) in heap.neighbours() {
        let peer = &TABLE.peers[pe as usize % PEERS];
        if peer.tags[Gate::Word as usize].load(Relaxed) == 0 {
            let granted = [bases(Access::Rma, pe), bases(Access::Amo, pe)];
            let own = peer.bases.as_flattened().iter();
            own.zip(granted.as_flattened())
                .for_each(|(own, base)| own.store(*base, Relaxed));
            for (tag, is_open) in peer.tags.iter().zip([true, is_plain, true, is_plain]) {
                tag.store(if is_open { pe as usize + 1 } else { 0 }, Relaxed);
            }
            pes.push(pe);
        }
    }
    TABLE
        .state
        .store(IS_OPEN | if is_plain { ARE_READS_OPEN } else { 0 }, Relaxed);
    if is_plain {
        inline::open(&Vec::from_iter(
            heap.neighbours().map(|(pe, _)| bases(Access::Amo, pe)),
        ));
    }
}

pub(crate) fn close() {
    inline::close();
    TABLE.state.store(0, Relaxed);
    (0..2).for_each(|number| TABLE.ranges[number][1].store(0, Relaxed));
    for pe in lock(&OPEN_PES).drain(..) {
        let tags = &TABLE.peers[pe as usize % PEERS].tags;
        tags.iter().for_each(|tag| tag.store(0, Relaxed));
    }
}

/// `is_inlined` if all that the inline table says of it holds.
pub(super) fn set_range(number: usize, start: usize, len: usize, is_inlined: bool) {
    TABLE.ranges[number][0].store(start, Relaxed);
    TABLE.ranges[number][1].store(len, Relaxed);
    inline::set_range(number, start, if is_inlined { len } else { 0 });
}

/// Lists a space of host memory, if there is room, or brings its length up to date.
pub(super) fn set_space(space: &Arena) {
    let (pes, entries) = (lock(&OPEN_PES), &inline::TABLE.spaces[..SPACES - 1]);
    let Some(packed) = inline::pack(space.base(), space.len()).filter(|_| !pes.is_empty()) else {
        return;
    };
    if let Some(entry) = space_entry(space) {
        return entry.store(packed, Release);
    }
    let Some(number) = entries
        .iter()
        .position(|it| matches!(it.load(Relaxed), 0 | NO_SPACE))
    else {
        return;
    };
    let mut has_atomics = true;
    for &pe in pes.iter() {
        let base = granted_base(space, Access::Rma, pe);
        has_atomics &= base.is_none() || base == granted_base(space, Access::Amo, pe);
        inline::TABLE.mapped_spaces[pe as usize % PEERS][number].store(base.unwrap_or(0), Relaxed);
    }
    let others = TABLE.space_atomics.load(Relaxed) & !(1 << number);
    TABLE
        .space_atomics
        .store(others | u32::from(has_atomics) << number, Relaxed);
    entries[number].store(packed, Release);
}

pub(super) fn remove_space(space: &Arena) {
    let _changing = lock(&OPEN_PES);
    space_entry(space).inspect(|entry| entry.store(NO_SPACE, Relaxed));
}

fn space_entry(space: &Arena) -> Option<&'static AtomicUsize> {
    let mut entries = inline::TABLE.spaces.iter();
    entries.find(|entry| inline::unpack(entry.load(Relaxed)).0 == space.base())
}

/// From now on a local buffer may be on a device.
pub(super) fn admit_devices() {
    let pes = lock(&OPEN_PES);
    inline::admit_devices(process::data_segment());
    TABLE.state.fetch_or(HAS_DEVICES, Release);
    for &pe in pes.iter() {
        let tags = &TABLE.peers[pe as usize % PEERS].tags[Gate::Copy as usize..];
        tags.iter().for_each(|tag| tag.store(0, Relaxed));
    }
}

/// False before start-up is over, and while calls are observed.
#[inline(always)]
pub(crate) fn is_open() -> bool {
    TABLE.state.load(Relaxed) & IS_OPEN != 0
}

#[inline(always)]
pub(crate) fn are_reads_open() -> bool {
    TABLE.state.load(Relaxed) & ARE_READS_OPEN != 0
}

#[inline(always)]
pub(crate) fn has_devices() -> bool {
    TABLE.state.load(Acquire) & HAS_DEVICES != 0
}

/// True if `address` is certainly not on a device. False leaves the question to the driver.
#[inline(always)]
pub(crate) fn is_on_host(address: usize) -> bool {
    !has_devices() || {
        let [start, end] = inline::data_segment();
        // SAFETY: `admit_devices` has stored the address of a word that is never freed.
        let end = unsafe { &*ptr::with_exposed_provenance::<AtomicUsize>(end) };
        (start..end.load(Relaxed)).contains(&address)
            || find(address, 0).is_some()
            || process::is_on_stack(address)
    }
}

/// The buffer, while there is no device that it could be on.
#[inline(always)]
pub(crate) fn without_devices<const W: bool, const L: bool>(
    buffer: UserBuffer<'_, W, L>,
) -> Option<Local<'_>> {
    // SAFETY: it is memory of a live kind, and that is the host's.
    (!has_devices()).then(|| unsafe { buffer.on_host() })
}

/// The buffer, if it is certainly not on one.
#[inline(always)]
pub(crate) fn on_host<const W: bool, const L: bool>(
    buffer: UserBuffer<'_, W, L>,
) -> Option<Local<'_>> {
    // SAFETY: it is host memory.
    is_on_host(buffer.range().0).then(|| unsafe { buffer.on_host() })
}

/// The range's number and the offset in it, if all `len` bytes are in one of the table's.
#[inline(always)]
fn find(address: usize, len: usize) -> Option<(usize, usize)> {
    for (number, [start, whole]) in TABLE.ranges.iter().enumerate() {
        let (offset, whole) = (
            address.wrapping_sub(start.load(Relaxed)),
            whole.load(Relaxed),
        );
        if offset < whole {
            return (len <= whole - offset).then_some((number, offset));
        }
    }
    None
}

/// This PE's copy of the bytes, if they are plainly symmetric host memory.
#[inline(always)]
pub(crate) fn own(address: usize, len: usize) -> Option<SpanMut<'static>> {
    own_with_offset(address, len).map(|found| found.0)
}

/// The same, and their offset in their arena.
#[inline(always)]
pub(crate) fn own_with_offset(address: usize, len: usize) -> Option<(SpanMut<'static>, usize)> {
    let (_, offset) = offset_of(address, len)?;
    // SAFETY: they are in the heap or the variables.
    Some((
        unsafe { SpanMut::new(ptr::with_exposed_provenance_mut(address), len) },
        offset,
    ))
}

/// Whether such bytes are variables, and that offset.
#[inline(always)]
pub(super) fn offset_of(address: usize, len: usize) -> Option<(bool, usize)> {
    let (number, offset) = find(address, len).filter(|_| is_open())?;
    Some((number == 1, offset + number * TABLE.main_run.load(Relaxed)))
}

/// This PE's number and the job's size, while the fast path is open.
#[inline(always)]
pub(crate) fn place() -> [u32; 2] {
    [0, 1].map(|index| TABLE.place[index].load(Relaxed))
}

/// A symmetric address that the program passed. It is checked, unless it is known to be `IN_BLOCK`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Target<const IN_BLOCK: bool>(usize);

impl Target<false> {
    #[inline(always)]
    pub fn new<T>(address: *const T) -> Self {
        Self(address.addr())
    }
}

impl Target<true> {
    /// # Safety
    /// It is aligned, and all that the call touches there lies in one allocated block.
    #[inline(always)]
    pub(crate) unsafe fn in_block<T>(address: *const T) -> Self {
        Self(address.addr())
    }
}

impl<const IN_BLOCK: bool> Target<IN_BLOCK> {
    #[inline(always)]
    pub(crate) fn address(self) -> usize {
        self.0
    }

    /// For the slow path, which checks every address.
    #[inline(always)]
    pub(crate) fn unchecked(self) -> Target<false> {
        Target(self.0)
    }

    /// Where `len` bytes of `pe` are in this process, if that is granted. `AGAIN` is the second look.
    #[inline(always)]
    fn translate<const AGAIN: bool>(
        self,
        access: Access,
        gate: Gate,
        len: usize,
        pe: usize,
    ) -> Option<NonNull<u8>> {
        let peer = &TABLE.peers[pe % PEERS];
        if peer.tags[gate as usize].load(Relaxed) != pe + 1 {
            return None;
        }
        let found = match IN_BLOCK {
            true => {
                let offset = self.0.wrapping_sub(TABLE.ranges[0][0].load(Relaxed));
                (offset < TABLE.ranges[0][1].load(Relaxed)).then_some((0, offset))
            }
            false => find(self.0, len),
        };
        let (base, offset) = match found {
            Some((number, offset)) => (&peer.bases[access as usize][number], offset),
            None if AGAIN => find_space(access, self.0, len, pe)?,
            None => return None,
        };
        let base = NonNull::new(ptr::with_exposed_provenance_mut::<u8>(base.load(Relaxed)))?;
        // SAFETY: the range is mapped there, and the offset is within it.
        Some(unsafe { base.add(offset) })
    }

    /// The element of `pe`.
    #[inline(always)]
    pub(crate) fn word<T: Pod, const AGAIN: bool>(
        self,
        access: Access,
        gate: Gate,
        pe: usize,
    ) -> Option<Word<'static, T>> {
        let element = self
            .translate::<AGAIN>(access, gate, size_of::<T>(), pe)?
            .cast::<T>();
        // SAFETY: it is mapped host memory. Every copy of a block is aligned as this PE's is.
        (IN_BLOCK || element.is_aligned()).then(|| unsafe { Word::new(element.as_ptr()) })
    }

    /// `len` bytes of `pe`, and the call's `local` buffer, if the CPU may copy between them.
    #[inline(always)]
    pub(crate) fn ends<'a, const W: bool, const L: bool, const AGAIN: bool>(
        self,
        (len, local): (usize, UserBuffer<'a, W, L>),
        reads: bool,
        pe: usize,
    ) -> Option<(SpanMut<'static>, Local<'a>)> {
        let gates = [[Gate::Copy, Gate::CopyRead], [Gate::Word, Gate::WordRead]];
        let gate = gates[usize::from(AGAIN)][usize::from(reads)];
        let mapped = self.translate::<AGAIN>(Access::Rma, gate, len, pe)?;
        // SAFETY: it is mapped host memory. So is the buffer, while a copy's gate is open.
        (!AGAIN || is_on_host(local.range().0))
            .then(|| unsafe { (SpanMut::new(mapped.as_ptr(), len), local.on_host()) })
    }
}

#[inline(always)]
fn find_space(
    access: Access,
    address: usize,
    len: usize,
    pe: usize,
) -> Option<(&'static AtomicUsize, usize)> {
    let entries = inline::TABLE.spaces.iter().map(|entry| entry.load(Acquire));
    for (number, entry) in entries.take_while(|&entry| entry != 0).enumerate() {
        let (start, whole) = inline::unpack(entry);
        let offset = address.wrapping_sub(start);
        if offset < whole {
            let is_granted =
                access == Access::Rma || TABLE.space_atomics.load(Relaxed) >> number & 1 == 1;
            let base = &inline::TABLE.mapped_spaces[pe % PEERS][number % SPACES];
            return (is_granted && len <= whole - offset).then_some((base, offset));
        }
    }
    None
}
