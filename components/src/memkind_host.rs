//! memkind `host`: ordinary memory, in files that have no name.
//!
//! A `memfd` vanishes with its last user and does not count against `/dev/shm`.

mod mapping;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use oxshmem_framework::{Block, Component, Error, Host, MemKind, Result, Ticket};
use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::io::Errno;

use self::mapping::Mapping;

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
            let mapping = Mapping::reserve(file.as_fd(), len, align)?;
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
    let limit = match error.raw_os_error().map(Errno::from_raw_os_error) {
        Some(Errno::MFILE) => "; raise the limit on open files (ulimit -n)",
        Some(Errno::NOMEM) => "; raise the limit on virtual memory (ulimit -v)",
        Some(Errno::FBIG) => "; raise the limit on file size (ulimit -f)",
        _ => "",
    };
    Error::failed(format_args!("cannot {what}: {error}{limit}"))
}

/// A sparse file of `len` bytes that no holder can shrink under another's mapping.
pub fn memory_file(len: usize) -> io::Result<OwnedFd> {
    // Growing a file past the limit raises SIGXFSZ, which would say nothing of the cause.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if limit.is_some_and(|limit| len as u64 > limit) {
        return Err(Errno::FBIG.into());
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
        Ok(self.mapping.address())
    }

    fn commit(&self, len: usize) -> Result<()> {
        self.own_file()?;
        let reserved = self.mapping.len();
        if len > reserved {
            return Err(Error::failed(format_args!(
                "cannot commit {len} bytes of a block of {reserved}"
            )));
        }
        let opened = self.mapping.open(len);
        opened.map_err(|error| cannot(format_args!("commit {len} bytes"), error))
    }

    fn resident(&self) -> Result<usize> {
        let status = fs::fstat(self.own_file()?).map_err(io::Error::from)?;
        Ok(status.st_blocks as usize * 512)
    }

    fn export(&self) -> Result<Ticket> {
        ticket_for(self.own_file()?)
    }
}
