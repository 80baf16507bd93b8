//! A second kind of host memory, of which there is little.
//!
//! Its blocks show as `/memfd:hbm` in `/proc/self/maps`. A file is only as long as what has been
//! committed, so any PE that touches a later page gets SIGBUS.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};
use std::{io, ptr};

use oxshmem_framework::{
    Block, ByteSize, Component, Error, Host, MemKind, Result, Ticket, params, plugin,
};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{self, MapFlags, ProtFlags};

plugin! {
    /// Stands in for high-bandwidth memory.
    memkind "hbm" => Hbm, priority 1;
}

params! {
    struct HbmParams {
        /// How much each PE can commit.
        capacity: ByteSize = "1G", level = 9;
    }
}

/// How many more bytes can be committed.
type Room = Arc<Mutex<usize>>;

struct Hbm(Room);

impl Component for Hbm {
    type Params = HbmParams;

    fn query(params: HbmParams, _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(params.capacity.get() as usize))))
    }
}

// SAFETY: a mapping has the length that was asked for, which its ticket carries.
unsafe impl MemKind for Hbm {
    fn reserve(&self, len: usize, align: usize) -> Result<Arc<dyn Block>> {
        let file = memfd_create("hbm", MemfdFlags::CLOEXEC).map_err(io::Error::from)?;
        let room = Some(self.0.clone());
        Ok(Arc::new(Mapping::new(file.into(), len, align, room)?))
    }

    fn import(&self, ticket: Ticket) -> Result<Arc<dyn Block>> {
        let (Ok(len), Some(file)) = (ticket.bytes.try_into(), ticket.descriptor) else {
            return Err(Error::failed("the ticket is not for hbm"));
        };
        let len = usize::from_ne_bytes(len);
        Ok(Arc::new(Mapping::new(file.into(), len, 1, None)?))
    }
}

struct Mapping {
    file: File,
    address: usize,
    len: usize,
    /// The start and length of the addresses that it was aligned within.
    reserved: (usize, usize),
    /// `None` if it is imported.
    room: Option<Room>,
}

impl Mapping {
    fn new(file: File, len: usize, align: usize, room: Option<Room>) -> io::Result<Self> {
        let (total, none) = (len.saturating_add(align), ProtFlags::empty());
        // SAFETY: the kernel chooses unused addresses.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), total, none, MapFlags::PRIVATE) }?;
        let mapping = Self {
            file,
            address: start.expose_provenance().next_multiple_of(align),
            len,
            reserved: (start.addr(), total),
            room,
        };
        let (at, access) = (
            start.with_addr(mapping.address),
            ProtFlags::READ | ProtFlags::WRITE,
        );
        let flags = MapFlags::SHARED | MapFlags::FIXED;
        // SAFETY: it replaces a part of what was just reserved.
        unsafe { mm::mmap(at, len.max(1), access, flags, &mapping.file, 0) }?;
        Ok(mapping)
    }

    fn committed(&self) -> Result<usize> {
        Ok(self.file.metadata()?.len() as usize)
    }
}

// SAFETY: the mapping owns its addresses, and the file only grows.
unsafe impl Block for Mapping {
    fn address(&self) -> Result<usize> {
        Ok(self.address)
    }

    fn commit(&self, len: usize) -> Result<()> {
        let Some(room) = self.room.as_ref().filter(|_| len <= self.len) else {
            return Err(Error::failed(format!("it has not reserved {len} bytes")));
        };
        let mut room = room.lock().map_err(Error::failed)?;
        match len.saturating_sub(self.committed()?) {
            0 => {}
            more if more > *room => return Err(Error::failed("hbm is full")),
            more => self.file.set_len(len as u64).map(|()| *room -= more)?,
        }
        Ok(())
    }

    fn resident(&self) -> Result<usize> {
        Ok(self.file.metadata()?.blocks() as usize * 512)
    }

    fn export(&self) -> Result<Ticket> {
        Ok(Ticket {
            bytes: self.len.to_ne_bytes().into(),
            descriptor: Some(self.file.try_clone()?.into()),
        })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some(Ok(mut room)) = self.room.as_ref().map(|room| room.lock()) {
            *room += self.committed().unwrap_or(0);
        }
        let (start, len) = self.reserved;
        // SAFETY: these are its own addresses, which nothing uses any more.
        let _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(start), len) };
    }
}
