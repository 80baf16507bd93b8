//! Memory of a kind that is not symmetric.

use std::alloc::{self, Layout};
use std::sync::Arc;

use oxshmem_framework::{Buffer, Device};

use super::{Kind, Memory, Result, refuse};

/// As a device's memory is.
const ALIGN: usize = 256;

/// Memory from a kind's allocator, freed when dropped. On the host it starts as zeros.
pub struct Allocation {
    address: usize,
    len: usize,
    backing: Backing,
    kind: Kind,
}

enum Backing {
    Empty,
    Heap(Layout),
    Driver { _buffer: Arc<dyn Buffer> },
}

impl Kind {
    /// `len` bytes, aligned to 256.
    pub fn allocate(&self, len: usize) -> Result<Allocation> {
        let (address, backing) = match self.gpu() {
            _ if len == 0 => (ALIGN, Backing::Empty),
            Some(gpu) => {
                let buffer = self.explained(len, gpu.device.allocate(len))?;
                (buffer.address()?, Backing::Driver { _buffer: buffer })
            }
            None => {
                let layout = Layout::from_size_align(len, ALIGN).ok();
                // SAFETY: the size is not zero.
                let block = layout.map(|layout| (unsafe { alloc::alloc_zeroed(layout) }, layout));
                let Some((block, layout)) = block.filter(|block| !block.0.is_null()) else {
                    refuse!(Failed, "cannot allocate {len} bytes of {self}");
                };
                (block.expose_provenance(), Backing::Heap(layout))
            }
        };
        Ok(Allocation {
            address,
            len,
            backing,
            kind: self.clone(),
        })
    }

    pub(super) fn explained<T>(&self, len: usize, made: oxshmem_framework::Result<T>) -> Result<T> {
        let doing = format_args!("cannot allocate {len} bytes of {self}");
        Ok(made.map_err(|error| error.context(doing))?)
    }
}

impl Allocation {
    /// Host memory of any contents that `device` copies at full speed. `len` is not zero.
    pub(super) fn pinned(device: &dyn Device, len: usize) -> Result<Self> {
        let kind = Kind::HOST;
        let buffer = kind.explained(len, device.allocate_pinned(len))?;
        Ok(Self {
            address: buffer.address()?,
            len,
            backing: Backing::Driver { _buffer: buffer },
            kind,
        })
    }

    /// Its first byte, which only its kind's device may touch.
    pub fn as_ptr(&self) -> *mut u8 {
        self.memory().as_ptr()
    }

    /// Its size in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether its size is 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The kind that allocated it.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub(crate) fn memory(&self) -> Memory<'_> {
        self.kind.memory(self.address, self.len)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Backing::Heap(layout) = self.backing {
            // SAFETY: `allocate` got it with this layout.
            unsafe { alloc::dealloc(self.as_ptr(), layout) };
        }
    }
}
