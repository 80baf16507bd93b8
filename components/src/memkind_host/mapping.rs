//! Mappings of memory files.

#![allow(
    unsafe_code,
    reason = "the system calls that change the address space are gathered here"
)]

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::{io, ptr};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};
use rustix::param::page_size;

use super::file::KeptFile;
use super::records::Record;

const READ_WRITE: MprotectFlags = MprotectFlags::READ.union(MprotectFlags::WRITE);

/// Where the last large import starts, or 0 if a mapping has gone since. The next is tried below it.
static LAST_LARGE: AtomicUsize = AtomicUsize::new(0);

/// What one page of page-table entries maps, and one entry of the level above.
pub fn huge_page_size() -> usize {
    page_size() / size_of::<u64>() * page_size()
}

/// A range of this process's addresses, unmapped when dropped.
#[derive(Default)]
struct Pages {
    address: usize,
    len: usize,
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

impl Pages {
    fn inaccessible(len: usize, align: usize) -> io::Result<Self> {
        let page = page_size();
        let too_large = || io::Error::from(rustix::io::Errno::NOMEM);
        let len = len.checked_next_multiple_of(page).ok_or_else(too_large)?;
        let padded = len.checked_add(align.max(page)).ok_or_else(too_large)?;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel picks an unused range.
        let start =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), padded, ProtFlags::empty(), flags) }?
                .expose_provenance();
        let address = start.next_multiple_of(align);
        for (address, end) in [(start, address), (address + len, start + padded)] {
            let len = end - address;
            drop(Self { address, len });
        }
        Ok(Self { address, len })
    }

    /// At `hint` if that is free.
    fn of_file(
        file: BorrowedFd,
        (hint, len): (usize, usize),
        rights: ProtFlags,
        flags: MapFlags,
    ) -> io::Result<Self> {
        // SAFETY: the kernel picks an unused range.
        let start = unsafe { mm::mmap(pointer(hint), len, rights, flags, file, 0) }?;
        let address = start.expose_provenance();
        Ok(Self { address, len })
    }

    fn aligned(file: BorrowedFd, len: usize, align: usize, rights: ProtFlags) -> io::Result<Self> {
        let (pages, flags) = (
            Self::inaccessible(len, align)?,
            MapFlags::SHARED | MapFlags::FIXED,
        );
        // SAFETY: it replaces only this mapping, which nobody else has yet.
        unsafe { mm::mmap(pointer(pages.address), pages.len, rights, flags, file, 0) }?;
        Ok(pages)
    }

    /// Aligned so that the file's huge pages are mapped as such. It usually takes one system call.
    fn large(file: BorrowedFd, len: usize, rights: ProtFlags) -> io::Result<Self> {
        let huge = huge_page_size();
        // So that one touches the next, and they can go together.
        let len = len.next_multiple_of(huge);
        let hint = LAST_LARGE.load(Relaxed).saturating_sub(len);
        let mut pages = Self::of_file(file, (hint, len), rights, MapFlags::SHARED)?;
        if !pages.address.is_multiple_of(huge) {
            drop(pages);
            pages = Self::aligned(file, len, huge, rights)?;
        }
        LAST_LARGE.store(pages.address, Relaxed);
        Ok(pages)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: the range is this value's own. It goes through the C library, where the
            // registration caches of UCX and MPI watch for it.
            unsafe { libc::munmap(pointer(self.address), self.len) };
        }
    }
}

/// A shared mapping of a memory file.
pub struct Mapping {
    pages: Pages,
    record: &'static Record,
}

impl Mapping {
    /// `len` bytes of `file` at a multiple of `align`, inaccessible until [opened](Self::open).
    pub fn reserve(file: OwnedFd, len: usize, align: usize) -> io::Result<Self> {
        let pages = Pages::aligned(file.as_fd(), len, align, ProtFlags::empty())?;
        let mapping = Self::record(pages, file.as_fd(), true)?;
        mapping.record.file.keep(file)?;
        Ok(mapping)
    }

    /// All of another PE's file. No descriptor is kept, since there would be several for each peer.
    pub fn import(file: BorrowedFd<'_>, len: usize) -> io::Result<Self> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        let pages = match len >= huge_page_size() {
            true => Pages::large(file, len, rights),
            false => Pages::of_file(file, (0, len), rights, MapFlags::SHARED),
        }?;
        Self::record(pages, file, false)
    }

    fn record(pages: Pages, file: BorrowedFd<'_>, is_own: bool) -> io::Result<Self> {
        // Dumping a sparse file reads, and so allocates, every page of it.
        set_dumped(pages.address..pages.address + pages.len, false)?;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        let private_page = Pages::of_file(file, (0, page_size()), ProtFlags::empty(), flags)?;
        let record = Record::take();
        record.private_page.store(private_page.address, Relaxed);
        mem::forget(private_page);
        record.len.store(pages.len, Relaxed);
        record
            .opened
            .store(if is_own { 0 } else { pages.len }, Relaxed);
        record.is_own.store(is_own, Relaxed);
        record.address.store(pages.address, Release);
        Ok(Self { pages, record })
    }

    pub fn address(&self) -> usize {
        self.pages.address
    }

    pub fn len(&self) -> usize {
        self.pages.len
    }

    pub fn opened(&self) -> usize {
        self.record.opened.load(Relaxed)
    }

    /// `None` for another PE's file.
    pub fn own_file(&self) -> Option<&KeptFile> {
        let is_own = self.record.is_own.load(Relaxed);
        is_own.then_some(&self.record.file)
    }

    /// Lets the first `len` bytes be read, written and dumped.
    pub fn open(&self, len: usize) -> io::Result<()> {
        assert!(len <= self.len());
        // SAFETY: the range is within this mapping, and only gains rights.
        unsafe { mm::mprotect(pointer(self.address()), len, READ_WRITE) }?;
        self.record.opened.fetch_max(len, Relaxed);
        set_dumped(self.address()..self.address() + len, true)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // Or a program that makes and destroys spaces would creep through its addresses.
        LAST_LARGE.store(0, Relaxed);
        let address = self.record.give_back();
        let len = if address == 0 { 0 } else { page_size() };
        let all = [Pages { address, len }, mem::take(&mut self.pages)];
        // Unless the list takes them, they go now.
        DROPPED.with(|list| list.borrow_mut().as_mut().map(|list| list.extend(all)));
    }
}

thread_local! {
    /// Without a destructor, so that an exit handler still has it.
    static DROPPED: ManuallyDrop<RefCell<Option<Vec<Pages>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Unmaps the blocks that `body` drops with one system call for each run of adjacent ones.
pub fn unmap_together(body: impl FnOnce()) {
    DROPPED.with(|list| list.replace(Some(Vec::new())));
    body();
    let mut all = DROPPED.with(|list| list.take()).unwrap_or_default();
    all.sort_unstable_by_key(|pages| pages.address);
    all.dedup_by(|next, run| {
        let is_adjacent = run.address + run.len == next.address;
        if is_adjacent {
            run.len += mem::take(&mut next.len);
        }
        is_adjacent
    });
}

fn set_dumped(pages: Range<usize>, is_dumped: bool) -> io::Result<()> {
    let advice = match is_dumped {
        true => Advice::LinuxDoDump,
        false => Advice::LinuxDontDump,
    };
    // SAFETY: the advice changes no contents.
    Ok(unsafe { mm::madvise(pointer(pages.start), pages.len(), advice) }?)
}

/// Makes every block of the `host` kind copy-on-write. It neither locks nor allocates.
///
/// # Safety
/// This is the child of a `fork`, and has one thread.
pub unsafe fn make_blocks_private() {
    for (address, record) in Record::all() {
        let (page, len) = (
            record.private_page.swap(0, Relaxed),
            record.len.load(Relaxed),
        );
        // A grandchild's are private already.
        if page == 0 {
            continue;
        }
        let (start, opened) = (pointer(address), record.opened.load(Relaxed));
        // SAFETY: the same bytes are at the same addresses afterwards. If a step fails the range is
        // left inaccessible: a crash of the child is better than a write to the job's memory.
        unsafe {
            match mm::mremap_fixed(pointer(page), page_size(), len, MremapFlags::MAYMOVE, start) {
                Ok(_) => drop(mm::mprotect(start, opened, READ_WRITE)),
                Err(_) => drop(mm::mprotect(start, len, MprotectFlags::empty())),
            }
        }
        let dumped = opened * usize::from(record.is_own.load(Relaxed));
        let _ = set_dumped(
            address + dumped.next_multiple_of(page_size())..address + len,
            false,
        );
    }
}

/// Leaves what was never touched in this process's own blocks out of its core dump. For a signal
/// handler, just before the dump.
pub fn leave_holes_out_of_dump() {
    for (address, record) in Record::all() {
        record
            .file
            .leave_holes_out_of_dump(address, 0..record.opened.load(Relaxed));
    }
}

impl KeptFile {
    /// The same for `offsets` of this file, whose offset 0 is mapped at `base`.
    pub fn leave_holes_out_of_dump(&self, base: usize, offsets: Range<usize>) {
        /// Each costs a mapping, of which a process can have only so many.
        const LEAST_HOLE: usize = 64 << 10;
        let (mut hole, end) = (offsets.start, offsets.end);
        for data in self.data(offsets).chain(std::iter::once(end..end)) {
            if data.start - hole >= LEAST_HOLE {
                let _ = set_dumped(base + hole..base + data.start, false);
            }
            hole = data.end;
        }
    }
}
