//! Memory files, and descriptors of them that the program may close behind our back.

#![allow(unsafe_code, reason = "a descriptor is checked before each use")]

use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::{io, iter};

use oxshmem_framework::{Error, Result, Ticket};
use rustix::fs::{self, MemfdFlags, SealFlags, SeekFrom};
use rustix::io::{Errno, fcntl_dupfd_cloexec};

use super::cannot;

/// Past standard input, output and error, which the program uses even if they are closed.
const FIRST_FREE: i32 = 3;

/// A sparse file of `len` bytes that no holder can shrink under another's mapping.
pub fn memory_file(len: usize) -> io::Result<OwnedFd> {
    // Growing a file past the limit raises SIGXFSZ, which would say nothing of the cause.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if limit.is_some_and(|limit| len as u64 > limit) {
        return Err(Errno::FBIG.into());
    }
    let file = fs::memfd_create(c"oxshmem", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
    match file.as_raw_fd() {
        FIRST_FREE.. => Ok(file),
        _ => Ok(fcntl_dupfd_cloexec(file, FIRST_FREE)?),
    }
}

/// The descriptor of a [`memory_file`], used only while its number still names that file.
///
/// Except for [`ticket`](Self::ticket), it neither locks nor allocates, so fork and signal handlers
/// may use it.
pub struct KeptFile {
    /// Negative if there is none.
    number: AtomicI32,
    device: AtomicU64,
    inode: AtomicU64,
}

impl KeptFile {
    pub const fn none() -> Self {
        Self {
            number: AtomicI32::new(-1),
            device: AtomicU64::new(0),
            inode: AtomicU64::new(0),
        }
    }

    pub fn keep(&self, file: OwnedFd) -> io::Result<()> {
        let status = fs::fstat(&file)?;
        self.device.store(status.st_dev, Relaxed);
        self.inode.store(status.st_ino, Relaxed);
        self.number.store(file.into_raw_fd(), Release);
        Ok(())
    }

    /// `None` if the program has closed it.
    pub fn get(&self) -> Option<BorrowedFd<'_>> {
        let number = Some(self.number.load(Acquire)).filter(|&number| number >= 0)?;
        // SAFETY: `fstat` is harmless on any number, and only the kept file's is handed out.
        let file = unsafe { BorrowedFd::borrow_raw(number) };
        let status = fs::fstat(file).ok()?;
        let kept = (self.device.load(Relaxed), self.inode.load(Relaxed));
        ((status.st_dev, status.st_ino) == kept).then_some(file)
    }

    pub fn close(&self) {
        let is_ours = self.get().is_some();
        let number = self.number.swap(-1, Relaxed);
        if is_ours && number >= 0 {
            // SAFETY: `keep` gave up its ownership, and the swap lets one caller take it back.
            drop(unsafe { OwnedFd::from_raw_fd(number) });
        }
    }

    /// What the `host` kind needs to import the file.
    pub fn ticket(&self) -> Result<Ticket> {
        let file = self
            .get()
            .ok_or_else(|| Error::failed("the program has closed the memory's descriptor"))?;
        let descriptor = fcntl_dupfd_cloexec(file, FIRST_FREE)
            .map_err(|error| cannot("share memory", error.into()))?;
        Ok(Ticket {
            bytes: Vec::new(),
            descriptor: Some(descriptor),
        })
    }

    /// The parts of `offsets` that may hold something: all of it, if the file cannot be asked.
    /// Reading the rest through a mapping would allocate it.
    pub fn data(&self, offsets: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (file, Range { mut start, end }) = (self.get(), offsets);
        let find = move |whence| match fs::seek(file?, whence) {
            Ok(offset) => Some(end.min(offset as usize)),
            Err(error) => (error == Errno::NXIO).then_some(end),
        };
        iter::from_fn(move || {
            let data = find(SeekFrom::Data(start as u64)).unwrap_or(start);
            start = find(SeekFrom::Hole(data as u64)).unwrap_or(end);
            (data < end).then_some(data..start)
        })
    }
}
