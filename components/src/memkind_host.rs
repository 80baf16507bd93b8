//! memkind `host`: ordinary memory, in files that have no name.
//!
//! A `memfd` vanishes with its last user and does not count against `/dev/shm`.

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::Arc;

use oxshmem_framework::{Block, Component, Error, Host, MemKind, Result, Ticket};
use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

pub struct HostMemory;

impl Component for HostMemory {
    type Params = ();

    fn query((): (), _host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self)
    }
}

impl MemKind for HostMemory {
    fn is_host_memory(&self) -> Result<bool> {
        Ok(true)
    }

    fn reserve(&self, len: usize, align: usize) -> Result<Arc<dyn Block>> {
        let reserve = || {
            let file = memory_file(len)?;
            let mut mapping = Mapping::inaccessible(len, align)?;
            mapping.show(file.as_fd(), ProtFlags::empty())?;
            io::Result::Ok(SharedBlock {
                mapping,
                file: Some(file),
            })
        };
        let block =
            reserve().map_err(|error| cannot(format_args!("reserve {len} bytes"), error))?;
        Ok(Arc::new(block))
    }

    fn import(&self, ticket: Ticket) -> Result<Arc<dyn Block>> {
        let file = ticket
            .descriptor
            .ok_or_else(|| Error::failed("the ticket is not for host memory"))?;
        let import = || {
            let len = fs::fstat(&file)?.st_size as usize;
            let mapping = Mapping::of_file(file.as_fd(), len)?;
            // Closing the file spares a descriptor for every peer and segment.
            io::Result::Ok(SharedBlock {
                mapping,
                file: None,
            })
        };
        let block = import().map_err(|error| cannot("map another PE's memory", error))?;
        Ok(Arc::new(block))
    }
}

fn cannot(what: impl std::fmt::Display, error: io::Error) -> Error {
    let limit = match error
        .raw_os_error()
        .map(rustix::io::Errno::from_raw_os_error)
    {
        Some(rustix::io::Errno::MFILE) => "; raise the limit on open files (ulimit -n)",
        Some(rustix::io::Errno::NOMEM) => "; raise the limit on virtual memory (ulimit -v)",
        Some(rustix::io::Errno::FBIG) => "; raise the limit on file size (ulimit -f)",
        _ => "",
    };
    Error::failed(format_args!("cannot {what}: {error}{limit}"))
}

/// A sparse file of `len` bytes that no holder can shrink under another's mapping.
pub fn memory_file(len: usize) -> io::Result<OwnedFd> {
    // Growing a file past the limit raises SIGXFSZ, which would say nothing of the cause.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if limit.is_some_and(|limit| len as u64 > limit) {
        return Err(rustix::io::Errno::FBIG.into());
    }
    let file = fs::memfd_create("oxshmem", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
    Ok(file)
}

/// The ticket with which this kind imports a [`memory_file`].
pub fn ticket_for(file: BorrowedFd<'_>) -> Result<Ticket> {
    let descriptor = file
        .try_clone_to_owned()
        .map_err(|error| cannot("share memory", error))?;
    Ok(Ticket {
        bytes: Vec::new(),
        descriptor: Some(descriptor),
    })
}

struct SharedBlock {
    mapping: Mapping,
    /// Only the owner keeps it.
    file: Option<OwnedFd>,
}

impl SharedBlock {
    fn own_file(&self) -> Result<BorrowedFd<'_>> {
        let file = self.file.as_ref().map(AsFd::as_fd);
        file.ok_or_else(|| Error::unsupported("the block belongs to another PE"))
    }
}

impl Block for SharedBlock {
    fn address(&self) -> Result<usize> {
        Ok(self.mapping.address)
    }

    fn commit(&self, len: usize) -> Result<()> {
        self.own_file()?;
        let reserved = self.mapping.len;
        if len > reserved {
            return Err(Error::failed(format_args!(
                "cannot commit {len} bytes of a block of {reserved}"
            )));
        }
        let start = self.mapping.start();
        // SAFETY: the range is within this block's own mapping, and only gains rights.
        unsafe {
            mm::mprotect(start, len, MprotectFlags::READ | MprotectFlags::WRITE)
                .and_then(|()| mm::madvise(start, len, Advice::LinuxDoDump))
        }
        .map_err(|error| cannot(format_args!("commit {len} bytes"), error.into()))
    }

    fn resident(&self) -> Result<usize> {
        let status = fs::fstat(self.own_file()?).map_err(io::Error::from)?;
        Ok(status.st_blocks as usize * 512)
    }

    fn export(&self) -> Result<Ticket> {
        ticket_for(self.own_file()?)
    }
}

/// A range of this process's addresses, unmapped when dropped.
struct Mapping {
    address: usize,
    len: usize,
}

impl Mapping {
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

    fn of_file(file: BorrowedFd<'_>, len: usize) -> io::Result<Self> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an unused range.
        let start = unsafe { mm::mmap(ptr::null_mut(), len, rights, MapFlags::SHARED, file, 0) }?;
        let address = start.expose_provenance();
        let mapping = Self { address, len };
        mapping.leave_out_of_core_dumps()?;
        Ok(mapping)
    }

    fn show(&mut self, file: BorrowedFd<'_>, rights: ProtFlags) -> io::Result<()> {
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: it replaces only this mapping, which nobody else has yet.
        unsafe { mm::mmap(self.start(), self.len, rights, flags, file, 0) }?;
        self.leave_out_of_core_dumps()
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
