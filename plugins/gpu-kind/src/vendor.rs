//! The calls that a vendor supplies. Errors name the call and carry the vendor's text.

use std::ffi::{CStr, c_void};
use std::os::fd::OwnedFd;

use oxshmem_framework::{
    DeviceChoice, Error, Grid, Language, Params, QUEUE_EVENTS, Result, Span, SpanMut, Strided,
    Ticket, WordStore,
};

/// The way to a vendor's library.
pub trait Vendor: 'static {
    type Params: Params;

    /// Opens and initializes the library, or says why that cannot be done.
    fn load(params: Self::Params) -> Result<Driver>;
}

/// An initialized library.
pub struct Driver {
    /// Its name and release.
    pub library: String,
    /// The name of each device, by ordinal.
    pub names: Vec<String>,
    /// The choice's ordinal is that of a device, also where a handle was given.
    pub open: fn(DeviceChoice) -> Result<Box<dyn Gpu>>,
    /// The ordinal of the device with this handle.
    pub ordinal_of: fn(usize) -> Result<u32>,
    /// That of the calling thread's current device, if it has one.
    pub current: fn() -> Result<Option<u32>>,
    /// Waits for all the work on that one.
    pub finish_current: fn() -> Result<()>,
    /// What to change if the program's kernels hold up the hardware queue that a stream is in.
    pub more_queues: Option<&'static str>,
}

/// How a range of memory was obtained, and so how it is given back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The program's own.
    Adopted,
    Allocated,
    Symmetric,
    AllocatedPinned,
    Pinned,
    Imported,
}

/// A whole allocation of device memory.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub base: usize,
    pub len: usize,
    /// Whether it is on the device that was asked, and not on a sibling.
    pub is_here: bool,
}

/// An open device. It is [`Current`] in every call but `locate` and those that make it so.
pub trait Gpu: Allocator + Send + Sync {
    /// Makes it this thread's current device. If it was not, returns what `leave` needs.
    fn enter(&self) -> Result<Option<usize>> {
        Ok(None)
    }

    fn leave(&self, _previous: usize) {}

    /// Sets this thread's mode of stream capture, and returns the previous one.
    fn exchange_capture_mode(&self, mode: u32) -> Result<u32> {
        Ok(mode)
    }

    /// Loads the kernel [`KERNEL_NAME`]. It is called once, before any stream is opened.
    fn load_kernel(&self) -> Result<()>;

    /// Memory that peers will use while kernels run.
    fn allocate_symmetric(&self, len: usize) -> Result<usize> {
        self.allocate(len)
    }

    /// Fails unless the allocation at `base` is coherent with peers while kernels run.
    fn check_coherence(&self, _base: usize, _origin: Origin) -> Result<()> {
        Ok(())
    }

    /// Its calls for memory that grows in place, or why it has none.
    fn virtual_memory(&self) -> Result<&dyn VirtualMemory>;

    /// The device memory around `address`, if it is that.
    fn locate(&self, address: usize) -> Result<Option<Allocation>>;

    /// The stream is dropped before the device is. `flag` is a pinned word that it may use.
    fn open_stream(&self, flag: usize) -> Result<Box<dyn Stream>>;

    /// As for a [`Device`](oxshmem_framework::Device).
    fn flush_remote_writes(&self) -> Result<bool> {
        Ok(false)
    }

    /// Whether the kernels of different processes take turns at it.
    fn is_time_sliced(&self) -> bool {
        false
    }

    /// If it has one, it has the next three too.
    fn language(&self) -> Language {
        Language::NONE
    }

    /// `source` ends in a null. The program is dropped before the device is, which is then current.
    fn load_program(&self, _source: &[u8]) -> Result<Box<dyn Program>> {
        Err(no_kernels())
    }

    fn multiprocessors(&self) -> Result<u32> {
        Err(no_kernels())
    }

    /// # Safety
    /// `kernel` is from one of its programs, and the rest is as for a `Device`.
    unsafe fn launch(
        &self,
        _kernel: usize,
        _: Grid,
        _argument: &[u8],
        _stream: usize,
    ) -> Result<()> {
        Err(no_kernels())
    }
}

fn no_kernels() -> Error {
    Error::unsupported("this class loads no kernels")
}

/// Code that a [`Gpu`] has loaded.
pub trait Program: Send {
    /// The vendor's handle of a kernel, which is then ready to start.
    fn kernel(&self, name: &CStr) -> Result<usize>;
}

/// How a [`Gpu`] takes whole allocations, shares them and gives them back.
pub trait Allocator {
    fn allocate(&self, len: usize) -> Result<usize>;

    /// Host memory that kernels reach at the same address.
    fn allocate_pinned(&self, len: usize) -> Result<usize>;

    fn pin(&self, _memory: SpanMut<'_>) -> Result<()> {
        Err(Error::unsupported("this class cannot pin existing memory"))
    }

    /// Errors are ignored: the vendor's runtime may have ended.
    ///
    /// # Safety
    /// This device gave `address` in that way, and nothing uses it any more.
    unsafe fn release(&self, origin: Origin, address: usize);

    /// A name for the device that is the same in every process of the node.
    fn identity(&self) -> Result<String>;

    /// Whether it can copy to that other device, and use atomics there.
    fn reaches(&self, identity: &str) -> Result<bool>;

    /// Exports a whole allocation in at most 128 bytes, unless peers could not rightly use all of it.
    fn export(&self, allocation: Allocation, origin: Origin) -> Result<Ticket>;

    /// Maps a whole allocation of `len` bytes.
    fn import(&self, ticket: Ticket, len: usize) -> Result<usize>;
}

/// Physical memory that is mapped at reserved addresses.
#[derive(Clone, Copy)]
pub struct Piece {
    pub address: usize,
    pub len: usize,
    /// The driver's.
    pub handle: u64,
}

/// How a [`Gpu`] reserves addresses and backs them. Lengths are multiples of the granularity.
pub trait VirtualMemory {
    fn granularity(&self) -> Result<usize>;

    fn reserve(&self, len: usize, align: usize) -> Result<usize>;

    /// # Safety
    /// It is a whole reservation, in which nothing is mapped.
    unsafe fn free(&self, address: usize, len: usize) -> Result<()>;

    /// Maps all that a peer shared, or else new symmetric memory, for this device to read and write.
    ///
    /// # Safety
    /// The addresses are reserved, and not mapped.
    unsafe fn map(&self, address: usize, len: usize, peers: Option<OwnedFd>) -> Result<Piece>;

    /// # Safety
    /// `map` gave it, and nothing uses it any more.
    unsafe fn unmap(&self, piece: Piece) -> Result<()>;

    fn share(&self, piece: &Piece) -> Result<OwnedFd>;
}

/// How many events a [`Stream`] has: its queue's, and one for `synchronize`.
pub const EVENTS: usize = QUEUE_EVENTS as usize + 1;

/// The vendor's side of a [`Queue`](oxshmem_framework::Queue). Its device is [`Current`] in every
/// call, and the arguments have been checked.
pub trait Stream: Send {
    fn copy(&mut self, dest: SpanMut<'_>, source: Span<'_>, target: Target) -> Result<()>;

    /// One copy of all the blocks, if the driver can. Says whether it could.
    fn copy_rows(&mut self, _dest: SpanMut<'_>, _source: Span<'_>, _: Strided) -> Result<bool> {
        Ok(false)
    }

    fn zero(&mut self, dest: SpanMut<'_>) -> Result<()>;

    /// Stores a word that is on this device or imported, with no kernel if the driver can.
    fn write(&mut self, _word: SpanMut<'_>, _value: u64, _target: Target) -> Result<Store> {
        Ok(Store::NeedsKernel)
    }

    /// Stores words of this process's symmetric memory in a few calls, if the driver can. Says how many
    /// of the first it has started.
    fn write_all(&mut self, _stores: &[WordStore]) -> Result<usize> {
        Ok(0)
    }

    /// The vendor's handle, for a launch that is then this stream's work.
    fn lend(&mut self) -> Result<usize> {
        Err(no_kernels())
    }

    /// Starts one thread of the kernel, which has been loaded.
    fn launch(&mut self, arguments: KernelArguments) -> Result<()>;

    fn record(&mut self, event: usize) -> Result<()>;

    /// Returns at once for an event that was never recorded.
    fn wait_for(&mut self, event: usize) -> Result<()>;

    /// By an event, since up to ROCm 6.0 `hipStreamSynchronize` fails during any capture.
    fn synchronize(&mut self) -> Result<()> {
        self.record(EVENTS - 1)?;
        self.wait_for(EVENTS - 1)
    }
}

/// Whose memory a stream writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// This process's, where its own kernels may be waiting for the data.
    Own,
    Imported,
}

/// What became of a [`Stream::write`].
#[derive(PartialEq)]
pub enum Store {
    Started,
    /// The driver cannot store there, but copies an aligned word in one piece.
    NeedsCopy,
    NeedsKernel,
}

/// The kernel that performs one atomic operation.
pub const KERNEL_NAME: &CStr = c"oxshmem_atomic";

/// The kernel's parameters, of 8 bytes each: the word's address, the address for its old value,
/// its width in bytes, the [`AmoKind`](oxshmem_framework::AmoKind), the operand and the value to
/// compare with.
pub struct KernelArguments(pub(crate) [u64; 6]);

impl KernelArguments {
    /// A pointer to each, as the launch calls want them.
    pub fn pointers(&mut self) -> [*mut c_void; 6] {
        self.0.each_mut().map(|it| std::ptr::from_mut(it).cast())
    }
}

/// The mode of capture, in CUDA and HIP, in which a thread's calls leave others' graphs alone.
const RELAXED: u32 = 2;

/// Keeps a device current on this thread and its calls out of the program's graph captures, and
/// then restores the caller's device and mode.
pub struct Current<'a> {
    gpu: &'a dyn Gpu,
    previous: Option<usize>,
    capture_mode: u32,
}

impl<'a> Current<'a> {
    pub fn enter(gpu: &'a dyn Gpu) -> Result<Self> {
        let mut current = Self {
            gpu,
            previous: gpu.enter()?,
            capture_mode: RELAXED,
        };
        current.capture_mode = gpu.exchange_capture_mode(RELAXED)?;
        Ok(current)
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        if self.capture_mode != RELAXED {
            // It fails only once the vendor's runtime has ended.
            let _ = self.gpu.exchange_capture_mode(self.capture_mode);
        }
        if let Some(previous) = self.previous {
            self.gpu.leave(previous);
        }
    }
}
