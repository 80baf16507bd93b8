//! memkind `host`: ordinary memory, in files that have no name.
//!
//! A `memfd` vanishes with its last user and does not count against `/dev/shm`.

mod file;
mod mapping;
mod records;

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use oxshmem_framework::{Block, Component, Error, Host, MemKind, Result, Ticket};
use rustix::fs;
use rustix::io::Errno;

pub use self::file::{KeptFile, memory_file};
use self::mapping::Mapping;
pub use self::mapping::{
    huge_page_size, leave_holes_out_of_dump, make_blocks_private, unmap_together,
};

pub struct HostMemory;

impl Component for HostMemory {
    type Params = ();

    fn query((): (), _host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self)
    }
}

#[allow(unsafe_code, reason = "it vouches for its blocks")]
// SAFETY: a mapping covers its whole file, whose size is sealed.
unsafe impl MemKind for HostMemory {
    fn is_pageable(&self) -> Result<bool> {
        Ok(true)
    }

    fn reserve(&self, len: usize, align: usize) -> Result<Arc<dyn Block>> {
        let mapping = memory_file(len)
            .and_then(|file| Mapping::reserve(file, len, align))
            .map_err(|error| cannot(format_args!("reserve {len} bytes"), error))?;
        Ok(Arc::new(mapping))
    }

    fn import(&self, ticket: Ticket) -> Result<Arc<dyn Block>> {
        let file = ticket
            .descriptor
            .ok_or_else(|| Error::failed("the ticket is not for host memory"))?;
        let import = || Mapping::import(file.as_fd(), fs::fstat(&file)?.st_size as usize);
        let mapping = import().map_err(|error| cannot("map another PE's memory", error))?;
        Ok(Arc::new(mapping))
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

fn own_file(mapping: &Mapping) -> Result<&KeptFile> {
    let file = mapping.own_file();
    file.ok_or_else(|| Error::unsupported("the block belongs to another PE"))
}

#[allow(unsafe_code, reason = "it vouches for its address")]
// SAFETY: the mapping owns its pages, and `commit` opens them.
unsafe impl Block for Mapping {
    fn address(&self) -> Result<usize> {
        Ok(self.address())
    }

    fn commit(&self, len: usize) -> Result<()> {
        own_file(self)?;
        let reserved = self.len();
        if len > reserved {
            return Err(Error::failed(format_args!(
                "cannot commit {len} bytes of a block of {reserved}"
            )));
        }
        let opened = self.open(len);
        opened.map_err(|error| cannot(format_args!("commit {len} bytes"), error))
    }

    fn resident(&self) -> Result<usize> {
        // With no file to ask, guess what refuses no allocation that would have fitted.
        let Some(file) = own_file(self)?.get() else {
            return Ok(self.opened());
        };
        Ok(fs::fstat(file).map_err(io::Error::from)?.st_blocks as usize * 512)
    }

    fn export(&self) -> Result<Ticket> {
        own_file(self)?.ticket()
    }
}
