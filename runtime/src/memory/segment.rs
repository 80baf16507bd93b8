//! A segment: one range of memory of a kind, with whatever keeps it there.

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use oxshmem_framework::{Block, Buffer, Reservation, SpanMut, Ticket};

use super::gpu::Gpu;
use super::kind::Kind;
use super::local::{Lent, Local};
use super::statics::Statics;
use crate::base::{Error, Result, SharedMemory, bail};

/// As a device's memory is.
const ALIGN: usize = 256;

/// Clones share the memory, which goes with the last.
#[derive(Clone)]
pub(crate) struct Segment {
    /// Makes host memory known to a device. It goes first.
    pin: Option<Arc<dyn Buffer>>,
    backing: Backing,
    address: usize,
    /// Of a segment that grows, what is reserved.
    len: usize,
    kind: Kind,
}

#[derive(Clone)]
enum Backing {
    Block(Arc<dyn Block>),
    Buffer(Arc<dyn Buffer>),
    Reservation(Arc<dyn Reservation>),
    Malloc(#[allow(dead_code, reason = "it frees the memory")] Arc<Malloc>),
    Variables(&'static Statics),
    /// The program's own, or none.
    Lent,
}

struct Malloc(usize, Layout);

impl Drop for Malloc {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(self.0), self.1) };
    }
}

/// Whether `address`, which is device memory, is on this very device and not on a sibling.
pub(super) fn is_on_this_device(gpu: &Gpu, address: usize) -> bool {
    // SAFETY: adopting touches no memory, and the buffer is dropped at once.
    unsafe {
        gpu.device
            .adopt(SpanMut::new(ptr::with_exposed_provenance_mut(address), 1))
    }
    .is_ok()
}

impl Segment {
    fn new(kind: &Kind, len: usize, backing: Backing) -> Result<Self> {
        let address = match &backing {
            Backing::Block(block) => block.address()?,
            Backing::Buffer(buffer) => buffer.address()?,
            Backing::Reservation(reservation) => reservation.address()?,
            Backing::Malloc(memory) => memory.0,
            Backing::Variables(statics) => statics.span.start,
            Backing::Lent => ALIGN,
        };
        let (pin, kind) = (None, kind.clone());
        Ok(Self {
            pin,
            backing,
            address,
            len,
            kind,
        })
    }

    fn allocated(
        kind: &Kind,
        len: usize,
        backing: impl FnOnce() -> Result<Backing>,
    ) -> Result<Self> {
        let made = backing().and_then(|backing| Self::new(kind, len, backing));
        made.map_err(|error| error.context(format_args!("cannot allocate {len} bytes of {kind}")))
    }

    fn block(kind: &Kind, len: usize, align: usize) -> Result<Arc<dyn Block>> {
        let component = kind.host_component().expect("the kind has been opened");
        Ok(component.reserve(len, align)?)
    }

    /// Memory for this PE alone. On the host it starts as zeros.
    pub(super) fn private(kind: &Kind, len: usize) -> Result<Self> {
        if len > 0 && kind.host_component().is_some() {
            return Self::shareable(kind, len, ALIGN);
        }
        Self::allocated(kind, len, || match kind.gpu() {
            _ if len == 0 => Ok(Backing::Lent),
            Some(gpu) => Ok(Backing::Buffer(gpu.device.allocate(len)?)),
            None => {
                let layout = Layout::from_size_align(len, ALIGN).map_err(Error::failed)?;
                // SAFETY: the size is not zero.
                match unsafe { alloc::alloc_zeroed(layout) }.expose_provenance() {
                    0 => bail!("there is not enough"),
                    address => Ok(Backing::Malloc(Arc::new(Malloc(address, layout)))),
                }
            }
        })
    }

    /// Host memory of any contents that `gpu` copies at full speed. `len` is not zero.
    pub(super) fn pinned(gpu: &Gpu, len: usize) -> Result<Self> {
        Self::allocated(&Kind::HOST, len, || {
            Ok(Backing::Buffer(gpu.device.allocate_pinned(len)?))
        })
    }

    /// Memory that the node's other PEs can map. On the host it costs nothing until it is used.
    pub(super) fn shareable(kind: &Kind, len: usize, align: usize) -> Result<Self> {
        Self::allocated(kind, len, || match kind.gpu() {
            Some(gpu) => Ok(Backing::Buffer(gpu.device.allocate_symmetric(len)?)),
            None => {
                let block = Self::block(kind, len, align)?;
                block.commit(len)?;
                Ok(Backing::Block(block))
            }
        })
    }

    /// Addresses for the same, to be [committed](Self::commit) piece by piece.
    pub(super) fn reserve(kind: &Kind, len: usize, align: usize) -> Result<Self> {
        let backing = match kind.gpu() {
            Some(gpu) => Backing::Reservation(gpu.device.reserve(len)?),
            None => Backing::Block(Self::block(kind, len, align)?),
        };
        Self::new(kind, len, backing)
    }

    pub(super) fn variables(statics: &'static Statics) -> Result<Self> {
        Self::new(&Kind::HOST, statics.span.len(), Backing::Variables(statics))
    }

    /// The program's own memory, which the caller has found to be of `kind`.
    pub(super) fn lent(kind: &Kind, memory: Lent) -> Self {
        let ((address, len), kind) = (memory.range(), kind.clone());
        Self {
            pin: None,
            backing: Backing::Lent,
            address,
            len,
            kind,
        }
    }

    /// The same, where the driver is to check that, and may share it.
    pub(super) fn adopt(kind: &Kind, memory: Lent) -> Result<Self> {
        let mut segment = Self::lent(kind, memory);
        if let Some(gpu) = kind.gpu() {
            // SAFETY: lent memory outlives the segment.
            let buffer = unsafe { gpu.device.adopt(segment.local().for_component()) }?;
            segment.backing = Backing::Buffer(buffer);
        }
        Ok(segment)
    }

    /// Maps a neighbour's segment of `len` bytes. For a device's that grows, the ticket is that of
    /// its `first_piece`.
    pub(super) fn import(
        kind: &Kind,
        len: usize,
        first_piece: Option<usize>,
        ticket: Ticket,
    ) -> Result<Self> {
        let backing = match (kind.gpu(), kind.host_component(), first_piece) {
            (Some(gpu), _, None) => Backing::Buffer(gpu.device.import(ticket)?),
            (Some(gpu), _, Some(piece)) => {
                let reservation = gpu.device.reserve(len)?;
                reservation.import(0, piece, ticket)?;
                Backing::Reservation(reservation)
            }
            (None, host, _) => {
                Backing::Block(host.expect("the kind has been opened").import(ticket)?)
            }
        };
        Self::new(kind, len, backing)
    }

    /// What a neighbour needs to map it or, if it is a device's that grows, the piece at `offset`.
    pub(super) fn export(&self, offset: usize) -> Result<Ticket> {
        Ok(match &self.backing {
            Backing::Block(block) => block.export()?,
            Backing::Buffer(buffer) => buffer.export()?,
            Backing::Reservation(reservation) => reservation.export(offset)?,
            Backing::Variables(statics) => statics.export()?,
            _ => bail!("the program's own host memory cannot be shared"),
        })
    }

    fn reservation(&self) -> Option<&dyn Reservation> {
        match &self.backing {
            Backing::Reservation(reservation) => Some(&**reservation),
            _ => None,
        }
    }

    /// What the lengths of its pieces are multiples of.
    pub fn granularity(&self) -> Result<usize> {
        Ok(self.reservation().map_or(Ok(1), Reservation::granularity)?)
    }

    /// Backs the next piece of a segment that was reserved.
    pub(super) fn commit(&self, piece: Range<usize>) -> Result<()> {
        match &self.backing {
            Backing::Reservation(it) => Ok(it.commit(piece.start, piece.len())?),
            Backing::Block(block) => Ok(block.commit(piece.end)?),
            _ => Ok(()),
        }
    }

    /// Maps the next piece of a neighbour's. Host memory needs nothing of the kind.
    pub(super) fn import_piece(&self, piece: Range<usize>, ticket: Result<Ticket>) -> Result<()> {
        let import = |it: &dyn Reservation| Ok(it.import(piece.start, piece.len(), ticket?)?);
        self.reservation().map_or(Ok(()), import)
    }

    /// Undoes either, for a piece that has not been used.
    pub(super) fn withdraw(&self, offset: usize) {
        // SAFETY: no address in it has been handed out. It fails if there is no such piece.
        let _ = self.reservation().map(|it| unsafe { it.release(offset) });
    }

    /// How many of its bytes already count against the machine's free memory.
    pub(super) fn resident(&self) -> Result<usize> {
        match &self.backing {
            Backing::Block(block) => Ok(block.resident()?),
            _ => Ok(0),
        }
    }

    /// Lets `gpu` reach host memory at full speed, if it can.
    pub(super) fn pin(&mut self, gpu: Option<&Gpu>) {
        let len = self.len.next_multiple_of(rustix::param::page_size());
        let start = ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: a block is whole pages, and the pin is dropped before it.
        let pin = |gpu: &Gpu| unsafe { gpu.device.pin(SpanMut::new(start, len)) }.ok();
        if matches!(self.backing, Backing::Block(_)) {
            self.pin = gpu.and_then(pin);
        }
    }

    /// Whether kernels can use its addresses.
    pub fn is_known_to_device(&self) -> bool {
        self.pin.is_some() || self.kind.gpu().is_some()
    }

    /// Whether what has never been written reads as zeros.
    pub(super) fn starts_as_zeros(&self) -> bool {
        matches!(self.backing, Backing::Block(_))
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.address
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Of one that grows, only what is committed may be touched.
    #[inline(always)]
    pub(super) fn local(&self) -> Local<'_> {
        // SAFETY: the backing keeps it.
        unsafe { Local::new(self.address, self.len, self.kind.gpu()) }
    }

    /// For structures in a block of host memory.
    pub(super) fn shared(&self) -> SharedMemory {
        assert!(self.starts_as_zeros());
        // SAFETY: the clone keeps it.
        unsafe { SharedMemory::new(self.address, self.len, self.clone()) }
    }
}

/// Memory from a kind's allocator, freed when dropped. On the host it starts as zeros.
pub struct Allocation(pub(super) Segment);

impl Kind {
    /// `len` bytes, aligned to 256.
    pub fn allocate(&self, len: usize) -> Result<Allocation> {
        Segment::private(self, len).map(Allocation)
    }
}

impl Allocation {
    /// Its first byte, which only its kind's device may touch.
    pub fn as_ptr(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.0.address)
    }

    /// Its size in bytes.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether its size is 0.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The kind that allocated it.
    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }
}
