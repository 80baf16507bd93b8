//! Mappings of memory files.

#![allow(
    unsafe_code,
    reason = "the system calls that change the address space are gathered here"
)]

use std::ffi::c_void;
use std::os::fd::BorrowedFd;
use std::{io, ptr};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

/// A range of this process's addresses, unmapped when dropped.
pub struct Mapping {
    address: usize,
    len: usize,
}

impl Mapping {
    /// `len` bytes of `file` at a multiple of `align`, inaccessible until [opened](Self::open).
    pub fn reserve(file: BorrowedFd<'_>, len: usize, align: usize) -> io::Result<Self> {
        let mapping = Self::inaccessible(len, align)?;
        let (rights, flags) = (ProtFlags::empty(), MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: it replaces only this mapping, which nobody else has yet.
        unsafe { mm::mmap(mapping.start(), mapping.len, rights, flags, file, 0) }?;
        mapping.leave_out_of_core_dumps()?;
        Ok(mapping)
    }

    fn inaccessible(len: usize, align: usize) -> io::Result<Self> {
        let page = rustix::param::page_size();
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

    pub fn of_file(file: BorrowedFd<'_>, len: usize) -> io::Result<Self> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an unused range.
        let start = unsafe { mm::mmap(ptr::null_mut(), len, rights, MapFlags::SHARED, file, 0) }?;
        let address = start.expose_provenance();
        let mapping = Self { address, len };
        mapping.leave_out_of_core_dumps()?;
        Ok(mapping)
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Lets the first `len` bytes be read, written and dumped.
    pub fn open(&self, len: usize) -> io::Result<()> {
        assert!(len <= self.len);
        // SAFETY: the range is within this mapping, and only gains rights.
        unsafe {
            mm::mprotect(
                self.start(),
                len,
                MprotectFlags::READ | MprotectFlags::WRITE,
            )?;
            Ok(mm::madvise(self.start(), len, Advice::LinuxDoDump)?)
        }
    }

    /// Dumping a sparse file reads, and so allocates, every page of it.
    fn leave_out_of_core_dumps(&self) -> io::Result<()> {
        // SAFETY: the advice changes no contents.
        Ok(unsafe { mm::madvise(self.start(), self.len, Advice::LinuxDontDump) }?)
    }

    fn start(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.address)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: the range is this value's own. Unmapping a valid range cannot fail.
            let _ = unsafe { mm::munmap(self.start(), self.len) };
        }
    }
}
