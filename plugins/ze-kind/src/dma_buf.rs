//! The descriptors through which memory is shared.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};

use oxshmem_framework::Result;

/// How many bytes an importer would get.
pub fn len(descriptor: &OwnedFd) -> io::Result<usize> {
    // SAFETY: it has no preconditions. A dma-buf has no position that this could disturb.
    let end = unsafe { libc::lseek(descriptor.as_raw_fd(), 0, libc::SEEK_END) };
    usize::try_from(end).map_err(|_| io::Error::last_os_error())
}

/// Gives `import` a copy of the descriptor, and closes that unless the driver has.
///
/// Intel's drivers do from 26.14, and another thread may then have taken the number.
pub fn lend<T>(descriptor: &OwnedFd, import: impl FnOnce(RawFd) -> Result<T>) -> Result<T> {
    let copy = descriptor.try_clone()?.into_raw_fd();
    let outcome = import(copy);
    if file_at(copy).is_some_and(|file| Some(file) == file_at(descriptor.as_raw_fd())) {
        // SAFETY: it is still the copy, which nothing else owns.
        unsafe { libc::close(copy) };
    }
    outcome
}

fn file_at(descriptor: RawFd) -> Option<(libc::dev_t, libc::ino_t)> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the pointer is to a local, which a successful call fills.
    let status = unsafe {
        (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
    }?;
    Some((status.st_dev, status.st_ino))
}
