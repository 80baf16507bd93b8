//! Memory that a device allocated, adopted, pinned or imported.

use std::sync::Arc;

use oxshmem_framework::{Buffer, Error, Result, Ticket};

use crate::Origin;
use crate::ranges::Ranges;
use crate::shared::Shared;
use crate::ticket::Export;

/// What is pinned in place. Pinning holds for all devices.
pub static PINNED: Ranges = Ranges::new();

pub struct Memory {
    pub shared: Arc<Shared>,
    pub origin: Origin,
    pub base: usize,
    pub offset: usize,
}

// SAFETY: the driver gave the address, and it is released only when this is dropped.
unsafe impl Buffer for Memory {
    fn address(&self) -> Result<usize> {
        Ok(self.base + self.offset)
    }

    fn export(&self) -> Result<Ticket> {
        let allocation = match self.origin {
            Origin::Adopted | Origin::Allocated | Origin::Symmetric => {
                self.shared.gpu.locate(self.base)?
            }
            _ => None,
        };
        let allocation = allocation
            .ok_or_else(|| Error::unsupported("only a process's own device memory is exported"))?;
        self.shared.with(|gpu| {
            gpu.check_coherence(allocation.base, self.origin)?;
            let ticket = gpu.export(allocation, self.origin)?;
            Export::wrap(gpu, ticket, allocation.len, self.base - allocation.base)
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match self.origin {
            Origin::Adopted => return,
            Origin::Pinned => PINNED.remove(self.base),
            Origin::Symmetric | Origin::Imported => self.shared.symmetric.remove(self.base),
            Origin::Allocated | Origin::AllocatedPinned => {}
        }
        // SAFETY: the device gave it in that way, and a buffer outlives the operations on it.
        (self.shared).tidy(|gpu| unsafe { gpu.release(self.origin, self.base) });
    }
}
