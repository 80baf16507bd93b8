//! Moves the executable's variables onto a memory file, at the addresses that they already have, and
//! back into private memory for a forked child. Nothing here allocates or locks.

use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem, ptr};

use oxshmem_components::{KeptFile, memory_file};
use rustix::mm::{self, MapFlags, MprotectFlags, MremapFlags, ProtFlags};
use rustix::param::page_size;

use super::executable::{Executable, pages};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// It mirrors the executable's span, and has a copy of the relocated data too. It is kept only once
/// all has moved.
pub(super) static FILE: KeptFile = KeptFile::none();
/// Some of the variables, at least, are on a file.
static HAVE_MOVED: AtomicBool = AtomicBool::new(false);

pub(crate) fn have_moved() -> bool {
    HAVE_MOVED.load(Relaxed)
}

/// A mapping as long as the executable's span, whose runs of writable pages are to replace those.
pub(crate) struct Image(pub usize);

/// # Safety
/// The process has one thread.
pub(super) unsafe fn move_to_file() -> io::Result<()> {
    let executable = Executable::own();
    let span = executable.span();
    let file = memory_file(span.len())?;
    // SAFETY: the kernel picks an unused range.
    let image = unsafe {
        mm::mmap(
            ptr::null_mut(),
            span.len(),
            READ_WRITE,
            MapFlags::SHARED,
            &file,
            0,
        )
    }?;
    let image = Image(image.expose_provenance());
    without_signals(|| {
        let copy = |bytes| image.fill(span.start, bytes);
        executable.relocated().map(pages).for_each(copy);
        for run in executable.writable() {
            each_touched_page(executable, run, |page| copy(page..page + page_size()));
        }
        HAVE_MOVED.store(true, Relaxed);
        // SAFETY: no thread or signal handler has written a variable since it was copied.
        unsafe { image.replace_variables() }
    })?;
    FILE.keep(file)
}

fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid set, and the calls change only this thread's mask.
    unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
        result
    }
}

/// Visits the pages that may hold something other than zeros. Reading the others would cost a page
/// fault each, and an array of many gigabytes is not unusual.
fn each_touched_page(executable: Executable, run: Range<usize>, mut visit: impl FnMut(usize)) {
    const WORTH_ASKING: usize = 64;
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    let (page, mut entries) = (page_size(), [0u64; 1024]);
    let map = (run.len() / page >= WORTH_ASKING).then(|| File::open("/proc/self/pagemap").ok());
    let map = map.flatten();
    for start in run.clone().step_by(entries.len() * page) {
        let position = (start / page * 8) as u64;
        let read = |map: &File| map.read_exact_at(bytemuck::cast_slice_mut(&mut entries), position);
        if !matches!(map.as_ref().map(read), Some(Ok(()))) {
            entries.fill(PRESENT_OR_SWAPPED);
        }
        for (address, entry) in (start..run.end).step_by(page).zip(&entries) {
            if entry & PRESENT_OR_SWAPPED != 0 || executable.is_from_file(address) {
                visit(address);
            }
        }
    }
}

impl Image {
    /// A private copy of variables that have moved.
    pub fn snapshot() -> io::Result<Self> {
        let executable = Executable::own();
        let span = executable.span();
        let image = Self(private_pages(span.len())?);
        for run in executable.writable() {
            for data in FILE.data(run.start - span.start..run.end - span.start) {
                image.fill(span.start, span.start + data.start..span.start + data.end);
            }
        }
        Ok(image)
    }

    /// Copies whole pages of the executable, whose span starts at `base`.
    fn fill(&self, base: usize, pages: Range<usize>) {
        // SAFETY: the image is as long as the span, and the pages are readable ones within that.
        unsafe { copy_nonzero_words(self.0 + (pages.start - base), pages) };
    }

    /// In a forked child, whose variables are its own from here on.
    ///
    /// # Safety
    /// It is the [`snapshot`](Self::snapshot) that was taken just before the fork.
    pub unsafe fn adopt(self) -> io::Result<()> {
        HAVE_MOVED.store(false, Relaxed);
        FILE.close();
        // SAFETY: the program sees its variables as they were at the fork.
        unsafe { self.replace_variables() }
    }

    /// # Safety
    /// The image has the variables' contents.
    unsafe fn replace_variables(self) -> io::Result<()> {
        let executable = Executable::own();
        let span = executable.span();
        // The rest is unmapped as it is passed, while nothing else can have been mapped there.
        let mut rest = mem::ManuallyDrop::new(self).0;
        let base = rest;
        for run in executable.writable() {
            let (from, len) = (base + (run.start - span.start), run.len());
            // SAFETY: the same bytes are at the same addresses afterwards, with the same rights.
            unsafe {
                if executable.has_code_in(&run) {
                    let rights = MprotectFlags::READ | MprotectFlags::WRITE | MprotectFlags::EXEC;
                    mm::mprotect(pointer(from), len, rights)?;
                }
                let _ = mm::munmap(pointer(rest), from - rest);
                mm::mremap_fixed(
                    pointer(from),
                    len,
                    len,
                    MremapFlags::MAYMOVE,
                    pointer(run.start),
                )?;
            }
            rest = from + len;
        }
        // SAFETY: it is what is left of the image.
        let _ = unsafe { mm::munmap(pointer(rest), base + span.len() - rest) };
        Ok(())
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: nothing else refers to the image.
        let _ = unsafe { mm::munmap(pointer(self.0), Executable::own().span().len()) };
    }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

fn private_pages(len: usize) -> io::Result<usize> {
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: the kernel picks an unused range.
    Ok(unsafe { mm::mmap_anonymous(ptr::null_mut(), len, READ_WRITE, flags) }?.expose_provenance())
}

/// The address of a writable copy of the executable's read-only `pages`. It is never freed.
pub(super) fn writable_copy(pages: Range<usize>) -> io::Result<usize> {
    let copy = private_pages(pages.len())?;
    // SAFETY: the copy is fresh and as long.
    unsafe { copy_nonzero_words(copy, pages) };
    Ok(copy)
}

/// Copies to fresh memory, leaving pages of zeros unallocated. The accesses are volatile to keep
/// them from becoming `memcpy`, which AddressSanitizer would stop at the gaps between variables.
///
/// # Safety
/// `source` is readable and aligned, and as many bytes at `dest` are writable.
unsafe fn copy_nonzero_words(dest: usize, source: Range<usize>) {
    let (dest, words) = (pointer(dest).cast::<u64>(), source.len() / 8);
    let source = pointer(source.start).cast::<u64>();
    for index in 0..words {
        // SAFETY: as the caller promises.
        unsafe {
            let word = source.add(index).read_volatile();
            if word != 0 {
                dest.add(index).write_volatile(word);
            }
        }
    }
}
