//! Checked ranges of this process's memory, of any kind.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use oxshmem_framework::{Amo, AtomicChannel, Channel, Remote, Span, SpanMut, Strided};
use serde::{Deserialize, Serialize};

use super::gpu::Gpu;
use super::kind::{Class, Kind};
use crate::base::{Plain, Result, Shape};

/// Which way bytes go, as the local buffer sees it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Direction {
    Put,
    Get,
}

impl Direction {
    /// The destination and the source.
    #[inline(always)]
    pub fn order<T>(self, local: T, other: T) -> (T, T) {
        match self {
            Self::Put => (other, local),
            Self::Get => (local, other),
        }
    }
}

/// Memory that the program passed, whose kind has not been looked up.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct UserBuffer<'a, const WRITABLE: bool, const LASTS: bool> {
    address: usize,
    len: usize,
    borrow: PhantomData<&'a ()>,
}

/// What a put reads, until it returns or, if `NBI`, until the next quiet.
pub type Source<'a, const NBI: bool> = UserBuffer<'a, false, NBI>;
/// What a get fills.
pub type Dest<'a, const NBI: bool> = UserBuffer<'a, true, NBI>;
/// Memory that the program leaves to the library until it takes it back.
pub type Lent = UserBuffer<'static, true, true>;

impl<'a, const WRITABLE: bool, const LASTS: bool> UserBuffer<'a, WRITABLE, LASTS> {
    /// # Safety
    /// `count` elements at `start` are memory of a live kind. They can be read, and written if
    /// `WRITABLE`, until the call that gets this returns or, if `LASTS`, is complete.
    #[inline(always)]
    pub unsafe fn new<T>(start: *const T, count: usize) -> Self {
        Self {
            address: start.expose_provenance(),
            len: count.saturating_mul(size_of::<T>()),
            borrow: PhantomData,
        }
    }

    /// One side of a strided transfer, from its first block.
    ///
    /// # Safety
    /// As for [`new`](Self::new), for each block.
    #[inline(always)]
    pub unsafe fn strided<T>(first: *const T, shape: Strided, stride: isize) -> Self {
        let (address, len) = shape.range(first.expose_provenance(), stride);
        let borrow = PhantomData;
        Self {
            address,
            len,
            borrow,
        }
    }

    /// At most its first `len` bytes.
    #[inline(always)]
    pub(crate) fn first(self, len: usize) -> Self {
        Self {
            len: len.min(self.len),
            ..self
        }
    }

    #[inline(always)]
    pub(crate) fn range(self) -> (usize, usize) {
        (self.address, self.len)
    }

    /// # Safety
    /// It is not on a device.
    #[inline(always)]
    pub(super) unsafe fn on_host(self) -> Local<'a> {
        // SAFETY: as the callers of this and of `new` promise.
        let local = unsafe { Local::new(self.address, self.len, None) };
        Local {
            is_writable: WRITABLE,
            lasts: LASTS,
            ..local
        }
    }
}

impl<'a> From<&'a [u8]> for Source<'a, false> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        // SAFETY: they are borrowed.
        unsafe { Self::new(bytes.as_ptr(), bytes.len()) }
    }
}

impl<'a> From<&'a mut [u8]> for Dest<'a, false> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> Self {
        // SAFETY: they are borrowed.
        unsafe { Self::new(bytes.as_mut_ptr(), bytes.len()) }
    }
}

/// Valid bytes of this process. Other PEs may write them at any time, so they are never a slice.
#[derive(Clone, Copy)]
pub(crate) struct Local<'a> {
    address: usize,
    len: usize,
    gpu: Option<&'a Gpu>,
    is_writable: bool,
    /// They stay until the next quiet, so an operation on them need not be complete on return.
    lasts: bool,
}

impl<'a> Local<'a> {
    /// # Safety
    /// The bytes can be read and written for `'a`: by `gpu`, or else by the CPU.
    #[inline(always)]
    pub(super) unsafe fn new(address: usize, len: usize, gpu: Option<&'a Gpu>) -> Self {
        Self {
            address,
            len,
            gpu,
            is_writable: true,
            lasts: false,
        }
    }

    /// # Safety
    /// They stay valid until whatever is issued on them is complete.
    #[inline(always)]
    pub unsafe fn lasting(self) -> Self {
        Self {
            lasts: true,
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn writable_if(mut self, is_writable: bool) -> Self {
        self.is_writable &= is_writable;
        self
    }

    /// For an operation that is to be done with them when it returns.
    #[inline(always)]
    pub fn blocking(self) -> Self {
        Self {
            lasts: false,
            ..self
        }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.address
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// The device that can copy them, unless the CPU can.
    #[inline(always)]
    pub fn gpu(self) -> Option<&'a Gpu> {
        self.gpu
    }

    #[inline(always)]
    pub fn is_writable(self) -> bool {
        self.is_writable
    }

    #[inline(always)]
    pub fn lasts(self) -> bool {
        self.lasts
    }

    /// Panics unless it is within these.
    #[inline(always)]
    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset, "not a part");
        Self {
            address: self.address + offset,
            len,
            ..self
        }
    }

    /// Each piece of at most `size` bytes, after its offset.
    pub fn pieces(self, size: usize) -> impl Iterator<Item = (usize, Self)> {
        let piece = move |offset| (offset, self.part(offset, size.min(self.len - offset)));
        (0..self.len).step_by(size).map(piece)
    }

    /// A size of piece, up to `largest`, that leaves enough pieces of `len` bytes for a pipeline to fill.
    pub fn piece_size(len: usize, largest: usize) -> usize {
        const SMALLEST: usize = 256 << 10;
        let eighth = (len / 8).next_multiple_of(SMALLEST);
        eighth.max(SMALLEST).min(largest)
    }

    /// # Safety
    /// It goes to a component that can reach its kind, and is written only if it is writable.
    #[inline(always)]
    pub(super) unsafe fn for_component(self) -> SpanMut<'a> {
        // SAFETY: as the caller promises.
        unsafe { SpanMut::new(ptr::with_exposed_provenance_mut(self.address), self.len) }
    }

    /// Panics unless the CPU can read them.
    #[inline(always)]
    pub fn span(self) -> Span<'a> {
        assert!(self.gpu.is_none(), "the CPU cannot reach device memory");
        // SAFETY: it is host memory, and is only read.
        unsafe { self.for_component() }.read_only()
    }

    /// Panics unless the CPU can write them.
    #[inline(always)]
    pub fn span_mut(self) -> SpanMut<'a> {
        assert!(
            self.gpu.is_none() && self.is_writable,
            "the CPU cannot write there"
        );
        // SAFETY: it is writable host memory.
        unsafe { self.for_component() }
    }

    /// Panics unless they start with room for a `T`, in writable host memory.
    #[inline(always)]
    pub fn view<T: Plain>(self) -> &'a T {
        let start = self.part(0, size_of::<T>()).span_mut().as_ptr().cast::<T>();
        assert!(start.is_aligned(), "misaligned");
        // SAFETY: any bits are a `T`, and may change.
        unsafe { &*start }
    }

    /// The CPU's atomic operation on these 4 or 8 bytes.
    #[inline(always)]
    pub fn apply(self, amo: Amo) -> Result<u64> {
        let reads = amo.kind == oxshmem_framework::AmoKind::Fetch;
        // A fetch is a load, which constant data allows.
        let word = Self {
            is_writable: self.is_writable || reads,
            ..self
        };
        Ok(word.span_mut().apply(amo)?)
    }

    /// Has `channel` move them to or from `remote`. It was offered them if they are on a device.
    #[inline(always)]
    pub fn issue(
        self,
        direction: Direction,
        channel: &dyn Channel,
        remote: Remote<'_>,
    ) -> Result<()> {
        assert!(self.len == remote.len() && (self.is_writable || direction == Direction::Put));
        // SAFETY: a put only reads them, and a non-blocking form is used only if they last.
        let issued = unsafe {
            let local = self.for_component();
            match (direction, self.lasts) {
                (Direction::Put, false) => channel.put(remote, local.read_only()),
                (Direction::Put, true) => channel.put_nbi(remote, local.read_only()),
                (Direction::Get, false) => channel.get(local, remote),
                (Direction::Get, true) => channel.get_nbi(local, remote),
            }
        };
        Ok(issued?)
    }

    /// Has `channel` put them, and then update `signal`.
    pub fn issue_with_signal(
        self,
        channel: &dyn Channel,
        dest: Remote<'_>,
        signal: Remote<'_>,
        amo: Amo,
    ) -> Result<()> {
        assert!(self.len == dest.len());
        // SAFETY: it is deferred only if they last.
        Ok(unsafe { channel.put_signal(dest, self.span(), self.lasts, signal, amo) }?)
    }

    /// Has `channel` perform `amo`, and leave the old value in them. Panics unless they last.
    pub fn issue_fetch(
        self,
        channel: &dyn AtomicChannel,
        word: Remote<'_>,
        amo: Amo,
    ) -> Result<()> {
        assert!(self.lasts && self.len == word.len());
        // SAFETY: they last.
        Ok(unsafe { channel.fetch_nbi(self.span_mut(), word, amo) }?)
    }
}

impl<'a> From<SpanMut<'a>> for Local<'a> {
    #[inline(always)]
    fn from(span: SpanMut<'a>) -> Self {
        // SAFETY: a span is valid for the CPU.
        unsafe { Self::new(span.as_ptr().expose_provenance(), span.len(), None) }
    }
}

impl<'a> From<Span<'a>> for Local<'a> {
    #[inline(always)]
    fn from(span: Span<'a>) -> Self {
        // SAFETY: a span is valid for the CPU, and this is never written.
        unsafe { Self::new(span.as_ptr().expose_provenance(), span.len(), None) }.writable_if(false)
    }
}

impl<'a> From<&'a mut [u8]> for Local<'a> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> Self {
        SpanMut::from(bytes).into()
    }
}

impl<'a> From<&'a [u8]> for Local<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Span::from(bytes).into()
    }
}

/// A [`UserBuffer`] whose kind is known.
pub(crate) struct Placed<'a>(Local<'a>, Option<Arc<Gpu>>);

impl<'a> Placed<'a> {
    /// `find` gives the device that an address is on.
    #[inline(always)]
    pub(super) fn new<const W: bool, const L: bool>(
        buffer: UserBuffer<'a, W, L>,
        find: impl FnOnce(usize) -> Result<Option<Arc<Gpu>>>,
    ) -> Result<Self> {
        // SAFETY: `local` adds the device before anything can use it.
        Ok(Self(unsafe { buffer.on_host() }, find(buffer.address)?))
    }

    #[inline(always)]
    pub fn local(&self) -> Local<'_> {
        Local {
            gpu: self.1.as_deref(),
            ..self.0
        }
    }
}

impl Placed<'_> {
    /// That of its device, if it is on one.
    pub fn device_kind(&self) -> Option<Kind> {
        self.1.clone().map(|gpu| Kind(Class::Device(gpu)))
    }
}

impl<'a> From<Local<'a>> for Placed<'a> {
    /// Panics unless it is host memory.
    fn from(local: Local<'a>) -> Self {
        assert!(
            local.gpu.is_none(),
            "a device is held by what is placed on it"
        );
        Self(local, None)
    }
}
