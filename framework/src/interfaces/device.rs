//! The device side of the memkind framework: memory that the CPU must not touch.

use std::sync::Arc;

use crate::bridge::interface;
use crate::{Amo, DeviceChoice, Error, Grid, Language, Span, SpanMut, Strided, Ticket, WordStore};

/// How many events each [`Queue`] has.
pub const QUEUE_EVENTS: u32 = 8;

interface! {
    /// A vendor's devices. The component's name is the class that programs ask for.
    pub trait DeviceClass through DeviceClassTable {
        /// Called before its first device is opened.
        fn start(&self) -> Result<()> {
            Ok(())
        }

        /// The name of each device, by ordinal.
        fn devices(&self) -> Result<Vec<String>>;

        /// Opens a device, in the context that the program itself uses. One may be open many times.
        fn open(&self, choice: DeviceChoice) -> Result<Arc<dyn Device>>;

        /// The ordinal of the device with this handle of the vendor's.
        fn ordinal_of(&self, native_device: usize) -> Result<u32> {
            Err(Error::unsupported("this class knows its devices by ordinal only"))
        }

        /// The ordinal of the calling thread's current device, if it has one.
        fn current(&self) -> Result<Option<u32>> {
            Ok(None)
        }

        /// Waits for all the process's work on that device, the program's too.
        fn finish_current(&self) -> Result<()> {
            Ok(())
        }

        /// For each device, the others on whose memory it can load, store and use atomics.
        fn peers(&self) -> Result<Vec<Vec<u32>>> {
            Err(Error::unsupported("this class does not know its devices' peers"))
        }
    }
}

interface! {
    /// An open device.
    ///
    /// Any thread may call it, and what it makes; a call leaves that thread's current device as it
    /// was. Errors carry the vendor's text. A [`Buffer`] or [`Queue`] keeps alive what it needs of
    /// its device, and may be dropped from an exit handler, after the vendor's runtime has ended.
    ///
    /// # Safety
    /// What it returns has the length and is the sort of memory that was asked for, and `owns` is
    /// true of no host memory and of all its device memory.
    pub unsafe trait Device through DeviceTable {
        /// Its place in [`DeviceClass::devices`].
        fn ordinal(&self) -> Result<u32>;

        /// Device memory of any contents, aligned to 256 bytes or more. `len` is not zero.
        fn allocate(&self, len: usize) -> Result<Arc<dyn Buffer>>;

        /// The same, for memory that other PEs and their kernels are to reach. It differs on a device
        /// whose ordinary memory is not coherent with its peers.
        fn allocate_symmetric(&self, len: usize) -> Result<Arc<dyn Buffer>> {
            self.allocate(len)
        }

        /// Sets aside addresses for `len` bytes, rounded up to the granularity, and backs none.
        fn reserve(&self, len: usize) -> Result<Arc<dyn Reservation>> {
            Err(Error::unsupported("this device cannot reserve addresses"))
        }

        /// Wraps memory that the program allocated, or fails if not all of it is on this device.
        /// It may be part of a larger allocation. Dropping the buffer leaves it allocated.
        ///
        /// # Safety
        /// `memory` outlives the buffer.
        unsafe fn adopt(&self, memory: SpanMut<'_>) -> Result<Arc<dyn Buffer>>;

        /// Host memory that the device copies to and from at full speed. `len` is not zero.
        fn allocate_pinned(&self, len: usize) -> Result<Arc<dyn Buffer>>;

        /// Makes host memory, whole pages of it, as fast as that until the buffer is dropped.
        /// The runtime carries on without it after an error.
        ///
        /// # Safety
        /// `memory` outlives the buffer.
        unsafe fn pin(&self, memory: SpanMut<'_>) -> Result<Arc<dyn Buffer>> {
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

        /// Makes what adapters have written to its memory visible to running kernels. Returns false if
        /// that never needs doing. After an error no transport is offered the device's memory.
        fn flush_remote_writes(&self) -> Result<bool> {
            Ok(false)
        }

        /// If processes take turns at it, as at an NVIDIA GPU without MPS, a name that it has in all of
        /// the node's. Otherwise it is empty.
        fn time_sliced_as(&self) -> Result<String> {
            Ok(String::new())
        }

        /// What [`load`](Self::load) takes.
        fn language(&self) -> Result<Language> {
            Ok(Language::NONE)
        }

        /// Makes a kernel of `source` ready, and returns how many multiprocessors it can have. That
        /// may wait for running kernels the first time, and is quick afterwards. A source is known by
        /// its address, and a kernel by its name.
        fn load(&self, kernel: &str, source: &[u8]) -> Result<u32> {
            Err(Error::unsupported("this device loads no kernels"))
        }

        /// Starts a kernel that has been loaded, in the program's `stream`, where a graph may capture
        /// it. Without a stream it is complete on return.
        ///
        /// # Safety
        /// `argument` is the kernel's one parameter, all that the kernel does with it is sound, and
        /// `stream` is one of this device's.
        unsafe fn launch(&self, kernel: &str, grid: Grid, argument: &[u8], stream: Option<usize>) -> Result<()> {
            Err(Error::unsupported("this device loads no kernels"))
        }
    }
}

interface! {
    /// Device addresses that are backed piece by piece, for a space that grows in place. Offsets
    /// and lengths are multiples of the granularity. Dropping it releases every piece.
    ///
    /// # Safety
    /// `address` never changes, and a piece is device memory there until it is released: one that
    /// would overlap it, or leave the reservation, is refused.
    pub unsafe trait Reservation through ReservationTable {
        /// Where it starts in this process.
        fn address(&self) -> Result<usize>;

        /// What the offsets and lengths of pieces are multiples of.
        fn granularity(&self) -> Result<usize>;

        /// Backs a piece with the device's symmetric memory, of any contents.
        fn commit(&self, offset: usize, len: usize) -> Result<()>;

        /// What a PE on the node needs to import the piece that was committed at `offset`.
        fn export(&self, offset: usize) -> Result<Ticket>;

        /// Maps there the piece that a PE on the node exported. It fails as [`Device::import`] does.
        fn import(&self, offset: usize, len: usize, ticket: Ticket) -> Result<()>;

        /// Undoes the `commit` or `import` at `offset`.
        ///
        /// # Safety
        /// Nothing uses the piece any more.
        unsafe fn release(&self, offset: usize) -> Result<()>;
    }
}

interface! {
    /// Memory that a [`Device`] allocated, adopted, pinned or imported. Dropping it undoes that.
    ///
    /// # Safety
    /// `address` never changes, and the memory is there until the buffer is dropped.
    pub unsafe trait Buffer through BufferTable {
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
    /// One thread at a time uses it. Spans are never empty. Device memory is any that the device
    /// [owns](Device::owns) or has imported. A word is 4 or 8 aligned bytes of device memory.
    pub trait Queue through QueueTable {
        /// Starts a copy between spans of equal length that do not overlap. One or both are device
        /// memory; host memory may or may not be pinned.
        ///
        /// # Safety
        /// The spans stay valid, and no Rust reference conflicts with the operation, until it is
        /// known to be complete.
        unsafe fn copy(&self, dest: SpanMut<'_>, source: Span<'_>) -> Result<()>;

        /// The same for the blocks of `shape`, whose strides are at least their length.
        ///
        /// # Safety
        /// As for `copy`.
        requires(shape.fits(dest.len(), source.len()))
        unsafe fn copy_strided(&self, dest: SpanMut<'_>, source: Span<'_>, shape: Strided) -> Result<()> {
            shape.offsets().try_for_each(|(to, from)| {
                // SAFETY: as the caller promises.
                unsafe { self.copy(dest.part(to..to + shape.len), source.part(from..from + shape.len)) }
            })
        }

        /// Starts to fill device memory with zeros.
        ///
        /// # Safety
        /// As for `copy`.
        unsafe fn zero(&self, dest: SpanMut<'_>) -> Result<()>;

        /// Starts to store `value` in a word, in one piece, with no kernel if the driver can.
        ///
        /// # Safety
        /// As for `copy`.
        unsafe fn write(&self, word: SpanMut<'_>, value: u64) -> Result<()>;

        /// The same for each of several words.
        ///
        /// # Safety
        /// As for `copy`.
        unsafe fn write_all(&self, stores: &[WordStore]) -> Result<()> {
            stores.iter().try_for_each(|it| {
                let start = std::ptr::with_exposed_provenance_mut(it.address);
                // SAFETY: as the caller promises.
                unsafe { self.write(SpanMut::new(start, it.width), it.value) }
            })
        }

        /// Performs `amo` on a word, atomically against kernels, and returns the old value once it
        /// and all before it are complete. The runtime does without it, and so without a kernel,
        /// for a plain fetch or set.
        requires(matches!(word.len(), 4 | 8))
        fn fetch(&self, word: SpanMut<'_>, amo: Amo) -> Result<u64>;

        /// Starts the same, with no result.
        ///
        /// # Safety
        /// As for `copy`.
        unsafe fn post(&self, word: SpanMut<'_>, amo: Amo) -> Result<()> {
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
