//! What a peer is told of exported memory, and the one rule for whether it may map that.

use oxshmem_framework::{Error, Result, Ticket};
use serde::{Deserialize, Serialize};

use crate::Gpu;

/// A ticket's bytes. Drivers share whole allocations, and a buffer may be part of one.
#[derive(Serialize, Deserialize)]
pub struct Export {
    device: String,
    pub handle: Vec<u8>,
    pub len: usize,
    pub offset: usize,
}

impl Export {
    /// Wraps the driver's ticket for an allocation of `len` bytes.
    pub fn wrap(gpu: &dyn Gpu, ticket: Ticket, len: usize, offset: usize) -> Result<Ticket> {
        let export = Self {
            device: gpu.identity()?,
            handle: ticket.bytes,
            len,
            offset,
        };
        let bytes = postcard::to_stdvec(&export).map_err(Error::failed)?;
        Ok(Ticket { bytes, ..ticket })
    }

    /// Fails unless the memory is on this very device, or on one where it has atomics.
    pub fn open(gpu: &dyn Gpu, bytes: &[u8]) -> Result<Self> {
        let export: Self = postcard::from_bytes(bytes).map_err(|_| wrong_ticket())?;
        let (ours, theirs) = (gpu.identity()?, &export.device);
        if ours != *theirs && !gpu.reaches(theirs)? {
            return Err(Error::unsupported(format_args!(
                "the device {ours} has no peer access with atomics to {theirs}"
            )));
        }
        Ok(export)
    }
}

pub fn wrong_ticket() -> Error {
    Error::failed("the ticket is for another class of device, or another sort of memory")
}
