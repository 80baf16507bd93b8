//! Memory that a device allocated, adopted, pinned or imported.

use std::sync::Arc;

use oxshmem_framework::{Buffer, Error, Result, SpanMut, Ticket};
use serde::{Deserialize, Serialize};

use crate::Origin;
use crate::device::Shared;
use crate::ranges::Ranges;

/// What is pinned in place. Pinning holds for all devices.
pub static PINNED: Ranges = Ranges::new();

/// A ticket's bytes. Drivers share whole allocations, and a buffer may be part of one.
#[derive(Serialize, Deserialize)]
struct Export {
    device: String,
    handle: Vec<u8>,
    len: usize,
    offset: usize,
}

pub struct Memory {
    shared: Arc<Shared>,
    /// `None` for the program's own memory.
    origin: Option<Origin>,
    base: usize,
    offset: usize,
}

impl Memory {
    fn at(shared: &Arc<Shared>, origin: Option<Origin>, base: usize, offset: usize) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            origin,
            base,
            offset,
        })
    }

    pub fn taken(shared: &Arc<Shared>, origin: Origin, address: usize) -> Arc<dyn Buffer> {
        Self::at(shared, Some(origin), address, 0)
    }

    pub fn adopted(shared: &Arc<Shared>, address: usize) -> Arc<dyn Buffer> {
        Self::at(shared, None, address, 0)
    }

    pub fn pin(shared: &Arc<Shared>, memory: SpanMut<'_>) -> Result<Arc<dyn Buffer>> {
        shared.with(|gpu| gpu.pin(memory))?;
        let address = memory.as_ptr().expose_provenance();
        PINNED.add(address, memory.len());
        Ok(Self::taken(shared, Origin::Pinned, address))
    }

    pub fn import(shared: &Arc<Shared>, ticket: Ticket) -> Result<Arc<dyn Buffer>> {
        let export: Export = postcard::from_bytes(&ticket.bytes)
            .map_err(|_| Error::failed("the ticket is not for GPU memory"))?;
        let base = shared.with(|gpu| {
            let (ours, theirs) = (gpu.identity()?, &export.device);
            if ours != *theirs && !gpu.reaches(theirs)? {
                return Err(Error::unsupported(format_args!(
                    "the device {ours} has no peer access with atomics to {theirs}"
                )));
            }
            let ticket = Ticket {
                bytes: export.handle,
                ..ticket
            };
            gpu.import(ticket, export.len)
        })?;
        shared.imported.add(base, export.len);
        let origin = Some(Origin::Imported);
        Ok(Self::at(shared, origin, base, export.offset))
    }
}

// SAFETY: the driver gave the address, and it is released only when this is dropped.
unsafe impl Buffer for Memory {
    fn address(&self) -> Result<usize> {
        Ok(self.base + self.offset)
    }

    fn export(&self) -> Result<Ticket> {
        let allocation = match self.origin {
            None | Some(Origin::Allocated | Origin::AllocatedSegment) => {
                self.shared.gpu.locate(self.base)?
            }
            Some(_) => None,
        };
        let allocation = allocation
            .ok_or_else(|| Error::unsupported("only a process's own device memory is exported"))?;
        self.shared.with(|gpu| {
            let device = gpu.identity()?;
            let ticket = gpu.export(allocation, self.origin)?;
            let export = Export {
                device,
                handle: ticket.bytes,
                len: allocation.len,
                offset: self.base - allocation.base,
            };
            let bytes = postcard::to_stdvec(&export).map_err(Error::failed)?;
            Ok(Ticket { bytes, ..ticket })
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let Some(origin) = self.origin else { return };
        match origin {
            Origin::Pinned => PINNED.remove(self.base),
            Origin::Imported => self.shared.imported.remove(self.base),
            Origin::AllocatedSegment => self.shared.segments.remove(self.base),
            Origin::Allocated | Origin::AllocatedPinned => {}
        }
        // SAFETY: the device gave it in that way, and a buffer outlives the operations on it.
        unsafe { self.shared.release(origin, self.base) }
    }
}
