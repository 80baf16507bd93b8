//! Registered memory: the program's regions, and buffers of our own.

use std::sync::Arc;

use oxshmem_framework::transport::{BounceBuffers, Message};
use oxshmem_framework::{Result, Span, SpanMut};
use rdma_sys::*;

use crate::device::Device;
use crate::verbs::{Owned, cannot};

/// A cell is a short buffer, with room for any request or answer.
pub const CELL: usize = Message::LONGEST.next_multiple_of(64);

pub struct Registration {
    pub local_key: u32,
    pub remote_key: u32,
    _handle: Arc<Owned<ibv_mr>>,
}

impl Registration {
    /// # Safety
    /// The memory stays valid until this is dropped.
    pub unsafe fn new(
        device: &Device,
        memory: SpanMut<'_>,
        access: ibv_access_flags,
    ) -> Result<Self> {
        let (domain, len, name) = (&device.domain, memory.len(), &device.name);
        let access = access | IBV_ACCESS_LOCAL_WRITE;
        // SAFETY: the memory is valid, and the registration refers to its domain alone.
        let handle = unsafe {
            let handle = verbs().ibv_reg_mr(domain.raw(), memory.as_ptr().cast(), len, access as _);
            Owned::new(handle, verbs().ibv_dereg_mr, vec![domain.clone()])
        };
        let handle = handle.map_err(cannot(format_args!("register {len} bytes with {name}")))?;
        // SAFETY: the registration is alive.
        let keys = unsafe { &*handle.raw() };
        Ok(Self {
            local_key: keys.lkey,
            remote_key: keys.rkey,
            _handle: handle,
        })
    }
}

/// Registered bytes, as a work request names them.
pub fn entry(bytes: Span<'_>, key: u32) -> ibv_sge {
    ibv_sge {
        addr: bytes.as_ptr().expose_provenance() as u64,
        length: bytes.len() as u32,
        lkey: key,
    }
}

/// What other PEs may do to a region, and over a connection.
pub fn remote_access(device: &Device) -> ibv_access_flags {
    let transfers = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    match device.limits.atomic_cap {
        IBV_ATOMIC_NONE => transfers,
        _ => transfers | IBV_ACCESS_REMOTE_ATOMIC,
    }
}

/// Bounce buffers that the device can reach.
pub struct Buffers {
    // Dropped before its memory.
    registration: Registration,
    pub pool: BounceBuffers,
}

impl Buffers {
    pub fn new(device: &Device, sizes: &[(usize, usize)]) -> Result<Self> {
        let pool = BounceBuffers::new(sizes).map_err(cannot("allocate bounce buffers"))?;
        // SAFETY: the pool outlasts the registration.
        let registration = unsafe { Registration::new(device, pool.memory(), 0) }?;
        Ok(Self { registration, pool })
    }

    pub fn bytes(&self, buffer: usize, len: usize) -> Span<'_> {
        self.pool.bytes(buffer, len).read_only()
    }

    pub fn entry(&self, buffer: usize, len: usize) -> ibv_sge {
        entry(self.bytes(buffer, len), self.registration.local_key)
    }

    pub fn write(&self, buffer: usize, source: Span<'_>) -> ibv_sge {
        self.pool.bytes(buffer, source.len()).copy_from(source);
        self.entry(buffer, source.len())
    }
}
