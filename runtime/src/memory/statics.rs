//! Makes the executable's global and static variables shareable, by moving them onto a memory file
//! at the addresses they already have.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Once;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{io, ptr, slice};

use oxshmem_framework::{Error, Result};
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use rustix::param::page_size;

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(crate) struct Statics {
    /// From the first writable page to the last. The file mirrors this range.
    pub range: Range<usize>,
    /// The executable's read-only data, which is the same on every PE.
    pub constants: Vec<Range<usize>>,
    pieces: Vec<Piece>,
    file: OwnedFd,
}

/// The pages of one writable segment of the executable.
struct Piece {
    pages: Range<usize>,
    /// From here on the pages started as zeros, rather than as part of the executable's file.
    zeroed_from: usize,
}

/// Null until the variables are moved, and again in a child of `fork`, which has its own.
static SHARED: AtomicPtr<Statics> = AtomicPtr::new(ptr::null_mut());

fn shared_statics() -> Option<&'static Statics> {
    // SAFETY: it is null or leaked.
    unsafe { SHARED.load(Acquire).as_ref() }
}

/// Moves the variables on the first call. A write by another thread meanwhile can be lost, so the C
/// library calls this from its constructor.
pub(crate) fn get() -> Result<&'static Statics> {
    static FORK_HANDLERS: Once = Once::new();
    if let Some(statics) = shared_statics() {
        return Ok(statics);
    }
    let statics = Statics::move_to_file()
        .map_err(|error| Error::from(error).context("cannot share the program's variables"))?;
    let statics = Box::leak(Box::new(statics));
    SHARED.store(statics, Release);
    FORK_HANDLERS.call_once(|| {
        // SAFETY: the handlers do not unwind.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    });
    Ok(statics)
}

/// Leaves the variables alone, and has an unused page stand for them. A Rust program's are not
/// symmetric, and its other threads may be writing them.
pub(crate) fn forgo() -> Result<()> {
    if shared_statics().is_none() {
        let (len, flags) = (page_size(), MapFlags::SHARED);
        let file = oxshmem_components::memory_file(len)?;
        // SAFETY: the kernel picks an unused range.
        let page = unsafe { mm::mmap(ptr::null_mut(), len, READ_WRITE, flags, &file, 0) };
        let start = page.map_err(io::Error::from)?.expose_provenance();
        let statics = Statics {
            range: start..start + len,
            constants: Vec::new(),
            pieces: Vec::new(),
            file,
        };
        SHARED.store(Box::leak(Box::new(statics)), Release);
    }
    Ok(())
}

impl Statics {
    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    fn move_to_file() -> io::Result<Self> {
        let (pieces, constants) = executable_layout();
        let start = pieces.first().map_or(0, |piece| piece.pages.start);
        let range = start..pieces.last().map_or(0, |piece| piece.pages.end);
        let file = oxshmem_components::memory_file(range.len().max(page_size()))?;
        for piece in &pieces {
            let (len, offset) = (piece.pages.len(), (piece.pages.start - start) as u64);
            let touched = piece.touched_pages();
            // SAFETY: the kernel picks an unused range for the copy, which has the piece's length
            // and, when it takes the piece's place, its contents.
            unsafe {
                let copy = mm::mmap(
                    ptr::null_mut(),
                    len,
                    READ_WRITE,
                    MapFlags::SHARED,
                    &file,
                    offset,
                )?;
                for offset in touched.iter().map(|page| page * page_size()) {
                    copy_nonzero_words(
                        copy.byte_add(offset),
                        piece.pages.start + offset,
                        page_size(),
                    );
                }
                piece.replace_with(copy)?;
            }
        }
        Ok(Self {
            range,
            constants,
            pieces,
            file,
        })
    }

    /// A private copy of `piece`.
    fn snapshot(&self, piece: &Piece) -> rustix::io::Result<*mut c_void> {
        let Range { start, end } = piece.pages;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel picks an unused range.
        let copy = unsafe { mm::mmap_anonymous(ptr::null_mut(), end - start, READ_WRITE, flags) }?;
        let find = |whence: fn(u64) -> SeekFrom, from: usize| match seek(
            &self.file,
            whence((from - self.range.start) as u64),
        ) {
            Ok(offset) => Ok(end.min(self.range.start + offset as usize)),
            Err(Errno::NXIO) => Ok(end),
            Err(error) => Err(error),
        };
        // Reading a hole through the mapping would allocate it.
        let mut data = find(SeekFrom::Data, start)?;
        while data < end {
            let hole = find(SeekFrom::Hole, data)?;
            // SAFETY: both ranges lie at the same offset of mappings of the piece's length.
            unsafe { copy_nonzero_words(copy.byte_add(data - start), data, hole - data) };
            data = find(SeekFrom::Data, hole)?;
        }
        Ok(copy)
    }
}

impl Piece {
    /// The indices of the pages that may hold something other than zeros. Reading the others would
    /// cost a page fault each, and an array of many gigabytes is not unusual.
    fn touched_pages(&self) -> Vec<usize> {
        const WORTH_ASKING: usize = 64;
        const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
        let pages = self.pages.len() / page_size();
        let from_file = (self.zeroed_from - self.pages.start) / page_size();
        let mut entries = vec![[0u8; 8]; pages - from_file];
        let position = (self.zeroed_from / page_size() * 8) as u64;
        let read = |map: File| map.read_exact_at(entries.as_flattened_mut(), position);
        if pages - from_file < WORTH_ASKING
            || File::open("/proc/self/pagemap").and_then(read).is_err()
        {
            return (0..pages).collect();
        }
        let is_touched =
            |page: &usize| u64::from_ne_bytes(entries[page - from_file]) & PRESENT_OR_SWAPPED != 0;
        (0..from_file)
            .chain((from_file..pages).filter(is_touched))
            .collect()
    }

    /// # Safety
    /// `copy` is a mapping of the piece's length and contents, which the caller gives up.
    unsafe fn replace_with(&self, copy: *mut c_void) -> rustix::io::Result<()> {
        let (len, place) = (
            self.pages.len(),
            ptr::with_exposed_provenance_mut(self.pages.start),
        );
        // SAFETY: the program sees the same bytes at the same addresses afterwards.
        unsafe { mm::mremap_fixed(copy, len, len, MremapFlags::MAYMOVE, place) }.map(drop)
    }
}

/// Copies to fresh memory, leaving pages of zeros unallocated. The accesses are volatile to keep
/// them from becoming `memcpy`, which AddressSanitizer would stop at the gaps between variables.
unsafe fn copy_nonzero_words(dest: *mut c_void, source: usize, len: usize) {
    let (dest, source) = (
        dest.cast::<u64>(),
        ptr::with_exposed_provenance::<u64>(source),
    );
    for index in 0..len / 8 {
        // SAFETY: the caller's ranges are valid and page-aligned.
        unsafe {
            let word = source.add(index).read_volatile();
            if word != 0 {
                dest.add(index).write_volatile(word);
            }
        }
    }
}

/// The executable's writable pieces in ascending order, and its read-only ranges.
fn executable_layout() -> (Vec<Piece>, Vec<Range<usize>>) {
    type Headers = (usize, &'static [libc::Elf64_Phdr]);
    unsafe extern "C" fn take_first(
        info: *mut libc::dl_phdr_info,
        _: usize,
        out: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes the executable first, whose headers are never unmapped, and
        // passes on our pointer.
        unsafe {
            let headers = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            out.cast::<Headers>()
                .write(((*info).dlpi_addr as usize, headers));
        }
        1
    }
    let mut found: Headers = (0, &[]);
    // SAFETY: the callback writes only `found`.
    unsafe { libc::dl_iterate_phdr(Some(take_first), (&raw mut found).cast()) };
    let (bias, headers) = found;

    let page = page_size();
    let range_of = |header: &libc::Elf64_Phdr| {
        let start = bias + header.p_vaddr as usize;
        start..start + header.p_memsz as usize
    };
    let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
    // The loader makes these read-only once it has relocated them.
    let relocated = of_type(libc::PT_GNU_RELRO).next().map_or(0..0, range_of);
    let mut constants = vec![relocated.clone()];
    let mut pieces: Vec<Piece> = Vec::new();
    for header in of_type(libc::PT_LOAD) {
        let Range { mut start, end } = range_of(header);
        if header.p_flags & libc::PF_W == 0 {
            constants.push(start..end);
            continue;
        }
        let zeroed_from = (start + header.p_filesz as usize).next_multiple_of(page);
        if relocated.contains(&start) {
            start = relocated.end;
        }
        let taken = pieces.last().map_or(0, |piece| piece.pages.end);
        let pages = taken.max(start / page * page)..end.next_multiple_of(page);
        if start < end && !pages.is_empty() {
            let zeroed_from = zeroed_from.max(pages.start);
            pieces.push(Piece { pages, zeroed_from });
        }
    }
    (pieces, constants)
}

// A child of `fork` must get variables of its own, as they were at the fork. So the copy is made
// beforehand: one made in the child could show the parent's later writes.

thread_local! {
    static SNAPSHOTS: RefCell<Vec<rustix::io::Result<*mut c_void>>> = const { RefCell::new(Vec::new()) };
}

fn take_snapshots() -> impl Iterator<Item = (&'static Piece, rustix::io::Result<*mut c_void>)> {
    let snapshots = SNAPSHOTS.try_with(RefCell::take).unwrap_or_default();
    shared_statics()
        .into_iter()
        .flat_map(|statics| &statics.pieces)
        .zip(snapshots)
}

extern "C" fn before_fork() {
    if let Some(statics) = shared_statics() {
        let snapshots = statics.pieces.iter().map(|piece| statics.snapshot(piece));
        let _ = SNAPSHOTS.try_with(|kept| kept.replace(snapshots.collect()));
    }
}

extern "C" fn in_parent() {
    for (piece, snapshot) in take_snapshots() {
        // SAFETY: nothing else refers to the snapshot.
        let _ = snapshot.and_then(|copy| unsafe { mm::munmap(copy, piece.pages.len()) });
    }
}

extern "C" fn in_child() {
    for (piece, snapshot) in take_snapshots() {
        // SAFETY: the snapshot holds the piece as it was at the fork.
        if let Err(error) = snapshot.and_then(|copy| unsafe { piece.replace_with(copy) }) {
            eprintln!("oxshmem: fork: cannot copy the program's variables for the child: {error}");
            // SAFETY: `_exit` has no preconditions. Going on would write the parent's variables.
            unsafe { libc::_exit(1) }
        }
    }
    // Stays reachable, or LeakSanitizer would fail the child at its exit.
    #[used]
    static INHERITED: AtomicPtr<Statics> = AtomicPtr::new(ptr::null_mut());
    let statics = SHARED.swap(ptr::null_mut(), Release);
    if !statics.is_null() {
        INHERITED.store(statics, Release);
    }
}
