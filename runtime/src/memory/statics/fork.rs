//! Gives a child of `fork` variables of its own, as they were at the fork.
//!
//! The copy is made beforehand: one made in the child could show the parent's later writes.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Release;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags};

use super::executable::Piece;
use super::{READ_WRITE, SHARED, Statics, copy_nonzero_words, shared_statics};

pub(super) fn register_handlers() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handlers do not unwind.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    });
}

impl Statics {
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
