//! Makes the executable's global and static variables shareable, by moving them onto a memory file
//! at the addresses they already have.

mod executable;
mod fork;

use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{io, ptr};

use oxshmem_framework::{Error, Result};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::param::page_size;

use self::executable::Piece;

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(crate) struct Statics {
    /// From the first writable page to the last. The file mirrors this range.
    pub range: Range<usize>,
    /// The executable's read-only data, which is the same on every PE.
    pub constants: Vec<Range<usize>>,
    pieces: Vec<Piece>,
    file: OwnedFd,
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
    if let Some(statics) = shared_statics() {
        return Ok(statics);
    }
    let statics = Statics::move_to_file()
        .map_err(|error| Error::from(error).context("cannot share the program's variables"))?;
    let statics = Box::leak(Box::new(statics));
    SHARED.store(statics, Release);
    fork::register_handlers();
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
        let (pieces, constants) = executable::layout();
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
