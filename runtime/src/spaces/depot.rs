//! A depot: host memory of one member through which the others stage data for its segment.
//!
//! It starts with the mailboxes. Then come the docks, each lent to one transfer at a time, and each
//! of two halves, so that one is filled while the other is emptied.

use std::sync::Arc;

use oxshmem_framework::{Block, Buffer, MemKind, Result, Ticket};

use crate::kinds::{Gpu, Memory};
use crate::node::Mailboxes;

pub(super) const DOCKS: usize = 2;

/// What all depots of a space on one node have in common.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub node_pes: usize,
    /// The size of half a dock, in whole pages.
    pub chunk: usize,
}

impl Shape {
    fn header(self) -> usize {
        Mailboxes::len(self.node_pes).next_multiple_of(rustix::param::page_size())
    }

    fn docks_len(self) -> usize {
        2 * DOCKS * self.chunk
    }

    /// Where a half starts among the docks.
    pub fn half(self, dock: usize, half: usize) -> usize {
        (2 * dock + half) * self.chunk
    }
}

/// This PE's depot, or a neighbour's.
pub(super) struct Depot {
    _pinned: Option<Arc<dyn Buffer>>,
    block: Arc<dyn Block>,
    address: usize,
    pub shape: Shape,
}

impl Depot {
    /// It costs no memory until it is used or pinned.
    pub fn create(host: &dyn MemKind, shape: Shape) -> Result<Self> {
        let len = shape.header() + shape.docks_len();
        let block = host.reserve(len, 1)?;
        block.commit(len)?;
        Self::new(block, shape)
    }

    pub fn import(host: &dyn MemKind, ticket: Ticket, shape: Shape) -> Result<Self> {
        Self::new(host.import(ticket)?, shape)
    }

    fn new(block: Arc<dyn Block>, shape: Shape) -> Result<Self> {
        Ok(Self {
            _pinned: None,
            address: block.address()?,
            block,
            shape,
        })
    }

    pub fn export(&self) -> Result<Ticket> {
        self.block.export()
    }

    pub fn pinned(mut self, gpu: Option<&Gpu>) -> Self {
        // SAFETY: the pin is dropped before the block. Without it copies are only slower.
        self._pinned = gpu.and_then(|gpu| unsafe { gpu.device.pin(self.docks().span()) }.ok());
        self
    }

    pub fn docks(&self) -> Memory<'static> {
        Memory::host(self.address + self.shape.header(), self.shape.docks_len())
    }

    pub fn mailboxes(&self) -> Mailboxes<'_> {
        // SAFETY: the header is theirs, started as zeros, and is mapped while `self` lives.
        unsafe { Mailboxes::at(self.address, self.shape.node_pes) }
    }
}
