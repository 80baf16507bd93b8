//! The calls that a vendor supplies. Errors name the call and carry the vendor's text.

use std::ffi::{CStr, c_char, c_void};

use oxshmem_framework::{DeviceChoice, Error, Params, Result, Span, SpanMut, Ticket};

/// The way to a vendor's library.
pub trait Vendor: 'static {
    type Params: Params;

    /// Opens and initializes the library, or says why that cannot be done.
    fn load(params: Self::Params) -> Result<Box<dyn Driver>>;
}

/// An initialized library.
pub trait Driver: Send + Sync {
    /// The name of each device, by ordinal.
    fn devices(&self) -> Result<Vec<String>>;

    /// The choice's ordinal is that of a device, also where a handle was given.
    fn open(&self, choice: DeviceChoice) -> Result<Box<dyn Gpu>>;

    /// What to change if the program's kernels hold up the hardware queue that a stream is in.
    fn more_queues(&self) -> Option<&'static str> {
        None
    }

    fn ordinal_of(&self, _native_device: usize) -> Result<u32> {
        Err(Error::unsupported(
            "this class knows its devices by ordinal only",
        ))
    }
}

/// How a range of memory was obtained, and so how it is given back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Allocated,
    AllocatedSegment,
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
pub trait Gpu: Send + Sync {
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

    fn allocate(&self, len: usize) -> Result<usize>;

    /// Memory that peers will use while kernels run.
    fn allocate_segment(&self, len: usize) -> Result<usize> {
        self.allocate(len)
    }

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

    /// The device memory around `address`, if it is that.
    fn locate(&self, address: usize) -> Result<Option<Allocation>>;

    /// A name for the device that is the same in every process of the node.
    fn identity(&self) -> Result<String>;

    /// Whether it can copy to that other device, and use atomics there.
    fn reaches(&self, identity: &str) -> Result<bool>;

    /// Exports a whole allocation in at most 128 bytes, unless peers could not rightly use all of it.
    /// `origin` is `None` for the program's own.
    fn export(&self, allocation: Allocation, origin: Option<Origin>) -> Result<Ticket>;

    /// Maps a whole allocation of `len` bytes.
    fn import(&self, ticket: Ticket, len: usize) -> Result<usize>;

    /// The stream is dropped before the device is. `flag` is a pinned word that it may use.
    fn open_stream(&self, flag: usize) -> Result<Box<dyn Stream>>;
}

/// The vendor's side of a [`Queue`](oxshmem_framework::Queue). Its device is [`Current`] in every
/// call, and the arguments have been checked.
pub trait Stream: Send {
    fn copy(&mut self, dest: SpanMut<'_>, source: Span<'_>, target: Target) -> Result<()>;

    fn zero(&mut self, dest: SpanMut<'_>) -> Result<()>;

    /// Stores a word that is on this device or imported, with no kernel if the driver can.
    fn write(&mut self, _word: SpanMut<'_>, _value: u64, _target: Target) -> Result<Store> {
        Ok(Store::NeedsKernel)
    }

    /// Starts one thread of the kernel, which has been loaded.
    fn launch(&mut self, arguments: KernelArguments) -> Result<()>;

    fn record(&mut self, event: usize) -> Result<()>;

    /// Returns at once for an event that was never recorded.
    fn wait_for(&mut self, event: usize) -> Result<()>;

    fn synchronize(&mut self) -> Result<()>;
}

/// Whose memory a stream writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// This process's, where its own kernels may be waiting for the data.
    Own,
    Imported,
}

/// What became of a [`Stream::write`].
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

/// The ordinal, for a class that has no contexts or memories to choose from.
pub fn only_an_ordinal(choice: DeviceChoice) -> Result<i32> {
    match (choice.native_context, choice.memory_ordinal) {
        (0, 0) => Ok(choice.ordinal as i32),
        _ => Err(Error::unsupported(
            "this class takes a device's ordinal only",
        )),
    }
}

/// Why a library could not be opened, in the dynamic linker's words.
pub fn cannot_load(what: &str, error: &dyn std::error::Error) -> Error {
    let cause = error.source().unwrap_or(error);
    Error::declined(format_args!("cannot load {what}: {cause}"))
}

/// The text that a C function left in `buffer`.
pub fn text_in(buffer: &[c_char]) -> String {
    let bytes = buffer.iter().map(|letter| letter.to_ne_bytes()[0]);
    String::from_utf8_lossy(&Vec::from_iter(bytes.take_while(|&byte| byte != 0))).into_owned()
}

/// The ticket for an opaque handle, of the shape that CUDA and HIP have.
pub fn ticket_of(handle: [c_char; 64]) -> Ticket {
    Ticket {
        bytes: handle.map(|letter| letter.to_ne_bytes()[0]).into(),
        descriptor: None,
    }
}

/// The reverse of [`ticket_of`].
pub fn handle_in(ticket: &Ticket) -> Result<[c_char; 64]> {
    let bytes = <[u8; 64]>::try_from(&ticket.bytes[..])
        .map_err(|_| Error::failed("the ticket is for another class of device"))?;
    Ok(bytes.map(|byte| c_char::from_ne_bytes([byte])))
}
