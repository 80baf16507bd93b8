//! Keeps the library's files, and those of its plugins, off the standard descriptors.

use std::os::fd::{AsRawFd, IntoRawFd};

use rustix::fs::{Mode, OFlags, open};

/// Fills each of descriptors 0 to 2 that is closed with one that cannot be read, written or
/// inherited. Otherwise a memory file or a socket would take the number, and get the program's output.
pub(crate) fn reserve_standard() {
    while let Ok(filler) = open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        && filler.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _ = filler.into_raw_fd();
    }
}
