//! The memkind framework: where memory lives.

use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;

use oxshmem_abi::RawTicket;

use crate::bridge::{cross, interface};
use crate::error::ensure;

interface! {
    /// A kind of host memory: the CPU can load, store and use its atomics there. The symmetric heap
    /// is of the kind with the highest priority.
    ///
    /// # Safety
    /// A block that it returns has the length that was asked for, or that the exporter reserved.
    pub unsafe trait MemKind through MemKindTable {
        /// Called once it is selected.
        fn start(&self) -> Result<()> {
            Ok(())
        }

        /// Sets aside `len` bytes of addresses at a multiple of `align`, a power of two. They may
        /// be many more than the machine can back, and cost nothing until committed.
        fn reserve(&self, len: usize, align: usize) -> Result<Arc<dyn Block>>;

        /// Maps the block that another PE of this node exported. What its owner has committed, at
        /// any time, can be used here.
        fn import(&self, ticket: Ticket) -> Result<Arc<dyn Block>>;

        /// Whether its blocks are shared memory that it does not pin: see
        /// [`Offers::pageable`](crate::Offers::pageable).
        fn is_pageable(&self) -> Result<bool> {
            Ok(false)
        }
    }
}

interface! {
    /// A range of addresses, released when dropped.
    ///
    /// # Safety
    /// `address` never changes. Until the block is dropped, its committed bytes can be read and
    /// written there, and nothing else in the process uses them. Its ticket is for those bytes.
    pub unsafe trait Block through BlockTable {
        /// Where it starts in this process.
        fn address(&self) -> Result<usize>;

        /// Makes the first `len` bytes usable. New ones read as zero and old ones are kept. After
        /// an error, such as a lack of memory, the block is as it was.
        fn commit(&self, len: usize) -> Result<()>;

        /// How many of its bytes already count against the machine's free memory.
        fn resident(&self) -> Result<usize>;

        /// What another PE of this node needs to import it.
        fn export(&self) -> Result<Ticket>;
    }
}

/// Exported memory. The runtime carries it between the processes of a node.
#[derive(Debug)]
pub struct Ticket {
    /// At most 256 bytes.
    pub bytes: Vec<u8>,
    /// A file that the importer needs, such as a `memfd`.
    pub descriptor: Option<OwnedFd>,
}

cross! {
    [] OwnedFd as i32, |file| file.into_raw_fd(), |abi| {
        ensure!(abi >= 0, "a plugin passed the descriptor {abi}");
        OwnedFd::from_raw_fd(abi)
    };
    [] Ticket as RawTicket,
        |it| RawTicket { bytes: it.bytes.into_abi(), descriptor: it.descriptor.into_abi() },
        |abi| Self { bytes: Vec::from_abi(abi.bytes)?, descriptor: Option::from_abi(abi.descriptor)? };
}
