//! A context's pinned memory: what kernels and the proxy tell each other.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use oxshmem_framework::{Buffer, Result};

use crate::layout::{Entry, Fault, Line, MOST_TICKETS, PAYLOAD};

#[repr(C)]
pub struct Head {
    pub fault: Fault,
    pub completed: Line,
}

/// Its head, the entries, and their payloads. A context with no queue has a depth of 0.
pub struct Ring {
    start: usize,
    pub depth: usize,
    /// How often the proxy has begun to look at it.
    pub rounds: AtomicU64,
    _buffer: Arc<dyn Buffer>,
}

impl Ring {
    pub fn bytes(depth: usize) -> usize {
        let payloads = depth + depth.min(MOST_TICKETS).saturating_sub(1);
        size_of::<Head>() + depth * size_of::<Entry>() + payloads * PAYLOAD
    }

    /// # Safety
    /// `buffer` has that many [`bytes`](Self::bytes) of host memory, aligned to a cache line.
    pub unsafe fn new(buffer: Arc<dyn Buffer>, depth: usize) -> Result<Self> {
        let ring = Self {
            start: buffer.address()?,
            depth,
            rounds: AtomicU64::new(0),
            _buffer: buffer,
        };
        // SAFETY: as the caller promises.
        unsafe { ring.at::<u8>(0).write_bytes(0, Self::bytes(depth)) };
        Ok(ring)
    }

    fn at<T>(&self, offset: usize) -> *mut T {
        ptr::with_exposed_provenance_mut(self.start + offset)
    }

    fn index(&self, ticket: u64) -> usize {
        ticket as usize & self.depth.saturating_sub(1)
    }

    pub fn head(&self) -> &Head {
        // SAFETY: it is in the buffer, and is made of atomics.
        unsafe { &*self.at(0) }
    }

    pub fn entry(&self, ticket: u64) -> *mut Entry {
        self.at(size_of::<Head>() + self.index(ticket) * size_of::<Entry>())
    }

    pub fn payload(&self, ticket: u64) -> usize {
        let first = self.start + size_of::<Head>() + self.depth * size_of::<Entry>();
        first + self.index(ticket) * PAYLOAD
    }
}
