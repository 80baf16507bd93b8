//! The memkind framework: where memory lives.

use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;

use oxshmem_abi::RawTicket;

use crate::bridge::{Cross, interface};
use crate::{Device, DeviceChoice, Error, Span, SpanMut};

interface! {
    /// A kind of memory. The symmetric heap is of the selected kind of highest priority that is
    /// host memory.
    ///
    /// A component for host memory implements `reserve` and `import`. One for devices implements
    /// `devices` and `open`, and its name is the class that programs ask for.
    pub trait MemKind through MemKindTable {
        /// Whether the CPU can load, store and use its atomics there.
        fn is_host_memory(&self) -> Result<bool>;

        /// Called once it is selected.
        fn start(&self) -> Result<()> {
            Ok(())
        }

        /// Sets aside `len` bytes of addresses at a multiple of `align`, a power of two. They may
        /// be many more than the machine can back, and cost nothing until committed.
        fn reserve(&self, len: usize, align: usize) -> Result<Arc<dyn Block>> {
            Err(Error::unsupported("this kind cannot hold the symmetric heap"))
        }

        /// Maps the block that another PE of this node exported. What its owner has committed, at
        /// any time, can be used here.
        fn import(&self, ticket: Ticket) -> Result<Arc<dyn Block>> {
            Err(Error::unsupported("this kind cannot hold the symmetric heap"))
        }

        /// Copies between spans of host memory of equal length.
        fn copy(&self, dest: SpanMut<'_>, source: Span<'_>) -> Result<()> {
            dest.copy_from(source);
            Ok(())
        }

        /// The name of each device, by ordinal.
        fn devices(&self) -> Result<Vec<String>> {
            Ok(Vec::new())
        }

        /// Opens a device, in the context that the program itself uses. One may be open many times.
        fn open(&self, choice: DeviceChoice) -> Result<Arc<dyn Device>> {
            Err(Error::unsupported("this class has no devices"))
        }

        /// The ordinal of the device with this handle of the vendor's.
        fn ordinal_of(&self, native_device: usize) -> Result<u32> {
            Err(Error::unsupported("this class knows its devices by ordinal only"))
        }
    }
}

interface! {
    /// A range of addresses, released when dropped.
    pub trait Block through BlockTable {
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

/// An exported [`Block`] or [`Buffer`](crate::Buffer). The runtime carries it between the processes of a node.
#[derive(Debug)]
pub struct Ticket {
    /// At most 256 bytes.
    pub bytes: Vec<u8>,
    /// A file that the importer needs, such as a `memfd`.
    pub descriptor: Option<OwnedFd>,
}

impl Cross for Ticket {
    type Abi = RawTicket;

    fn into_abi(self) -> RawTicket {
        RawTicket {
            bytes: self.bytes.into(),
            descriptor: self.descriptor.map(OwnedFd::into_raw_fd).into(),
        }
    }

    unsafe fn from_abi(abi: RawTicket) -> Self {
        let descriptor = abi.descriptor.into_option();
        Self {
            bytes: abi.bytes.into(),
            // SAFETY: `into_abi` gave up its ownership of the descriptor.
            descriptor: descriptor.map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }),
        }
    }
}
