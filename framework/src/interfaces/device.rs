//! The device side of the memkind framework: memory that the CPU must not touch.

use std::sync::Arc;

use oxshmem_abi::DeviceTable;

use crate::bridge::{Cross, Proxy, interface};
use crate::{Amo, Error, Extension, ExtensionId, Handle, Span, SpanMut, Ticket};

/// How many events each [`Queue`] has.
pub const QUEUE_EVENTS: u32 = 8;

interface! {
    /// An open device.
    ///
    /// Any thread may call it, and what it makes; a call leaves that thread's current device as it
    /// was. Errors carry the vendor's text. A [`Buffer`] or [`Queue`] keeps alive what it needs of
    /// its device, and may be dropped from an exit handler, after the vendor's runtime has ended.
    pub trait Device through DeviceTable {
        /// Its place in [`MemKind::devices`](crate::MemKind::devices).
        fn ordinal(&self) -> Result<u32>;

        /// Device memory of any contents, aligned to 256 bytes or more. `len` is not zero.
        fn allocate(&self, len: usize) -> Result<Arc<dyn Buffer>>;

        /// Wraps memory that the program allocated, or fails if not all of it is on this device.
        /// It may be part of a larger allocation. Dropping the buffer leaves it allocated.
        fn adopt(&self, memory: SpanMut<'_>) -> Result<Arc<dyn Buffer>>;

        /// Host memory that the device copies to and from at full speed. `len` is not zero.
        fn allocate_pinned(&self, len: usize) -> Result<Arc<dyn Buffer>>;

        /// Makes host memory, whole pages of it, as fast as that until the buffer is dropped.
        /// The runtime carries on without it after an error.
        fn pin(&self, memory: SpanMut<'_>) -> Result<Arc<dyn Buffer>> {
            Err(Error::unsupported("this device cannot pin existing memory"))
        }

        /// Whether `address` is device memory that this device's queues can copy: its own, or that
        /// of a sibling. Host memory, pinned or not, and unknown addresses are not.
        fn owns(&self, address: usize) -> Result<bool>;

        /// Maps what a device of this class exported in another process of the node. Fail unless
        /// this device can copy there and its atomics are atomic against the exporter's: the
        /// runtime then stages the data instead.
        fn import(&self, ticket: Ticket) -> Result<Arc<dyn Buffer>> {
            Err(Error::unsupported("this device cannot map another process's memory"))
        }

        /// A new queue. It never waits for the program's own streams or kernels.
        fn open_queue(&self) -> Result<Arc<dyn Queue>>;
    }
}

/// An extension of a [`Device`] whose ordinary memory is not coherent with its peers. It is the same
/// device again, but allocates memory that suits a segment.
#[doc(hidden)]
#[repr(transparent)]
pub struct SegmentDevice(Proxy<DeviceTable>);

impl SegmentDevice {
    pub fn new(device: Arc<dyn Device>) -> Self {
        // SAFETY: `into_abi` lends it.
        Self(unsafe { Proxy::new(device.into_abi()) })
    }

    /// What allocates `device`'s segments: the one that it offers, or else itself.
    pub fn of(device: &dyn Device) -> crate::Result<&dyn Device> {
        let offered = device.extension(Self::ID)?.and_then(Handle::open::<Self>);
        Ok(offered.map_or(device, |offered| &offered.0))
    }
}

// SAFETY: it has the layout of the ABI's object, and is defined only here.
unsafe impl Extension for SegmentDevice {
    const ID: ExtensionId = ExtensionId::new("oxshmem.segment-device", 1);
}

interface! {
    /// Memory that a [`Device`] allocated, adopted, pinned or imported. Dropping it undoes that.
    pub trait Buffer through BufferTable {
        /// Where it starts in this process.
        fn address(&self) -> Result<usize>;

        /// What [`Device::import`] needs to map the same bytes. It is called once for each space.
        fn export(&self) -> Result<Ticket> {
            Err(Error::unsupported("this memory cannot be shared between processes"))
        }
    }
}

interface! {
    /// A device's operations, which take effect in order and without a further call.
    ///
    /// One thread at a time uses it. Spans are never empty, and stay valid until their operation
    /// is known to be complete. Device memory is any that the device [owns](Device::owns) or has
    /// imported. A word is 4 or 8 aligned bytes of device memory.
    pub trait Queue through QueueTable {
        /// Starts a copy between spans of equal length that do not overlap. One or both are device
        /// memory; host memory may or may not be pinned.
        fn copy(&self, dest: SpanMut<'_>, source: Span<'_>) -> Result<()>;

        /// Starts to fill device memory with zeros.
        fn zero(&self, dest: SpanMut<'_>) -> Result<()>;

        /// Starts to store `value` in a word, in one piece, with no kernel if the driver can.
        fn write(&self, word: SpanMut<'_>, value: u64) -> Result<()>;

        /// Performs `amo` on a word, atomically against kernels, and returns the old value once it
        /// and all before it are complete. The runtime does without it, and so without a kernel,
        /// for a plain fetch or set.
        fn fetch(&self, word: SpanMut<'_>, amo: Amo) -> Result<u64>;

        /// Starts the same, with no result.
        fn post(&self, word: SpanMut<'_>, amo: Amo) -> Result<()> {
            self.fetch(word, amo).map(drop)
        }

        /// Makes `event`, which is below [`QUEUE_EVENTS`], stand for all that was started so far.
        fn record(&self, event: u32) -> Result<()> {
            Ok(())
        }

        /// Returns once what `event` was last recorded for is complete.
        fn wait_for(&self, event: u32) -> Result<()> {
            self.synchronize()
        }

        /// Returns once everything is complete, and visible to other queues and processes.
        fn synchronize(&self) -> Result<()>;
    }
}
