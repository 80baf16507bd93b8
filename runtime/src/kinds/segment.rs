//! A segment: one PE's range of memory of a kind, from which a space can be made.

use std::sync::Arc;

use oxshmem_framework::{Block, Buffer, MemKind, Ticket};

use super::{Cause, Error, Kind, Memory, Owner, Result, refuse};
use crate::{config, node};

/// Enough for any C type.
const LEAST_ALIGN: usize = 16;
/// Of host memory that the kind allocates.
const HOST_ALIGN: usize = 2 << 20;

pub(crate) struct Segment {
    address: usize,
    len: usize,
    backing: Backing,
    pub kind: Kind,
}

enum Backing {
    Shared(Arc<dyn Block>),
    /// Host memory of the caller's.
    Private,
    Device(Arc<dyn Buffer>),
}

impl Segment {
    /// A `len` of 0 is the default size. `host` makes memory that the node's PEs can map.
    pub fn allocate(kind: Kind, len: usize, host: &dyn MemKind) -> Result<Self> {
        let len = match len {
            0 => config::device_size().map_err(|error| Error::new(Cause::Argument, error))?,
            len => len,
        };
        let (address, backing) = match kind.gpu() {
            Some(gpu) => {
                let buffer = kind.explained(len, gpu.device.allocate_symmetric(len))?;
                (buffer.address()?, Backing::Device(buffer))
            }
            None => {
                let room = node::headroom(&Default::default(), Owner::current()?.pins_host_memory);
                if len > room {
                    refuse!(
                        Failed,
                        "cannot allocate {len} bytes of {kind}: {room} are free"
                    );
                }
                let block = kind.explained(len, host.reserve(len, HOST_ALIGN))?;
                kind.explained(len, block.commit(len))?;
                (block.address()?, Backing::Shared(block))
            }
        };
        Ok(Self {
            address,
            len,
            backing,
            kind,
        })
    }

    /// # Safety
    /// The memory outlives the segment.
    pub unsafe fn adopt(kind: Kind, address: usize, len: usize) -> Result<Self> {
        let refusal = format!("{len} bytes at {address:#x} cannot be a segment of {kind}");
        if len == 0 || address.checked_add(len).is_none() {
            refuse!(Argument, "{refusal}: give the memory's size");
        }
        if !address.is_multiple_of(LEAST_ALIGN) {
            refuse!(Argument, "{refusal}: align them to {LEAST_ALIGN} bytes");
        }
        // SAFETY: as the caller promises.
        let span = unsafe { kind.memory(address, len).span() };
        let backing = match kind.gpu() {
            // SAFETY: the memory stays valid for as long as the component may use it.
            Some(gpu) => match unsafe { gpu.device.adopt(span) } {
                Ok(buffer) => Backing::Device(buffer),
                Err(error) => refuse!(Argument, "{refusal}: {error}"),
            },
            None => match Kind::of(address)? {
                actual if actual.is(&kind) => Backing::Private,
                actual => refuse!(Argument, "{refusal}: they are on {actual}"),
            },
        };
        Ok(Self {
            address,
            len,
            backing,
            kind,
        })
    }

    pub fn memory(&self) -> Memory<'_> {
        self.kind.memory(self.address, self.len)
    }

    /// What another PE of the node needs to map it.
    pub fn export(&self) -> oxshmem_framework::Result<Ticket> {
        match &self.backing {
            Backing::Shared(block) => block.export(),
            Backing::Device(buffer) => buffer.export(),
            Backing::Private => Err(oxshmem_framework::Error::unsupported(
                "the program's own host memory cannot be shared",
            )),
        }
    }
}
