//! A socket in a process whose program may close any descriptor, and reuse its number.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, RawFd};

use rustix::fs::FileType;

/// It is never closed, and is checked to be the same socket before each use.
#[derive(Clone, Copy)]
pub(crate) struct Socket {
    number: RawFd,
    pub inode: u64,
}

impl Socket {
    /// The socket that has this number now.
    pub fn at(number: RawFd) -> Option<Self> {
        // SAFETY: it is not -1, and `fstat` fails harmlessly if it is not open.
        let file = (number >= 0).then(|| unsafe { BorrowedFd::borrow_raw(number) })?;
        let status = rustix::fs::fstat(file).ok()?;
        let inode = status.st_ino;
        (FileType::from_raw_mode(status.st_mode) == FileType::Socket)
            .then_some(Self { number, inode })
    }

    /// A copy whose number is not that of a standard stream.
    pub fn copy_of(original: impl AsFd) -> io::Result<Self> {
        let copy = rustix::io::fcntl_dupfd_cloexec(original, 3)?;
        let inode = rustix::fs::fstat(&copy)?.st_ino;
        let number = copy.into_raw_fd();
        Ok(Self { number, inode })
    }

    pub fn descriptor(self) -> io::Result<BorrowedFd<'static>> {
        match Self::at(self.number) {
            Some(now) if now.inode == self.inode => {
                // SAFETY: it is open, and this crate never closes it.
                Ok(unsafe { BorrowedFd::borrow_raw(self.number) })
            }
            _ => Err(io::Error::other(format!(
                "the program closed descriptor {}, which it must leave open",
                self.number
            ))),
        }
    }
}

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(self.descriptor()?, bytes)?)
    }
}
