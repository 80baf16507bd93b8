//! An open device, and ranges of memory that may be on one.

use std::ptr;
use std::sync::{Arc, Mutex, Weak};

use oxshmem_framework::{Device, Result, SpanMut};

use super::lanes::Lane;
use super::owner::Notice;
use super::pins;
use crate::lock;

pub(crate) struct Gpu {
    /// One that nobody holds a `Weak` to is free.
    lanes: Mutex<Vec<Arc<Mutex<Lane>>>>,
    pub device: Arc<dyn Device>,
    pub class: String,
    pub ordinal: u32,
    pub description: String,
    notice: Notice,
}

impl Gpu {
    pub(super) fn new(
        device: Arc<dyn Device>,
        class: String,
        ordinal: u32,
        description: String,
        notice: Notice,
    ) -> Self {
        Self {
            lanes: Mutex::default(),
            device,
            class,
            ordinal,
            description,
            notice,
        }
    }

    /// The number by which the spmls know its kind.
    pub fn number(&self) -> u32 {
        self.notice.number
    }

    /// Prints `text` if kinds are traced.
    pub(super) fn log(&self, text: &str) {
        self.notice.log(text);
    }

    /// Whether `address` is on this very device, and not only on a sibling that it can copy.
    pub(super) fn holds(&self, address: usize) -> bool {
        // SAFETY: adopting touches no memory.
        let byte = unsafe { Memory::host(address, 1).span() };
        // SAFETY: the memory stays valid for as long as the component may use it.
        unsafe { self.device.adopt(byte).is_ok() }
    }

    /// A lane that is the caller's for as long as it keeps the pointer.
    pub(super) fn lease(&self) -> Result<Weak<Mutex<Lane>>> {
        let mut lanes = lock(&self.lanes);
        if let Some(free) = lanes.iter().find(|lane| Arc::weak_count(lane) == 0) {
            return Ok(Arc::downgrade(free));
        }
        let lane = Arc::new(Mutex::new(Lane::new(self.device.open_queue()?)));
        let lease = Arc::downgrade(&lane);
        lanes.push(lane);
        Ok(lease)
    }

    /// Waits for all its lanes before memory goes away. At exit the driver may have gone first, so
    /// errors count for nothing.
    pub fn settle(&self) {
        let lanes = lock(&self.lanes).clone();
        for lane in lanes {
            let _ = lock(&lane).complete();
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.settle();
        pins::unpin_for(self);
    }
}

/// Bytes of this process, and the device that can copy them unless the CPU can.
#[derive(Clone, Copy)]
pub(crate) struct Memory<'a> {
    pub address: usize,
    pub len: usize,
    pub gpu: Option<&'a Gpu>,
}

impl Memory<'_> {
    pub fn host(address: usize, len: usize) -> Self {
        Self {
            address,
            len,
            gpu: None,
        }
    }

    pub fn part(self, offset: usize, len: usize) -> Self {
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

    /// A size of piece, up to `largest`, that leaves enough pieces for a pipeline to fill.
    pub fn piece_size(self, largest: usize) -> usize {
        const SMALLEST: usize = 256 << 10;
        (self.len / 8)
            .next_multiple_of(SMALLEST)
            .max(SMALLEST)
            .min(largest)
    }

    pub fn as_ptr(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address)
    }

    /// # Safety
    /// The bytes stay valid while the span is used, and the CPU touches them only on the host.
    pub unsafe fn span(self) -> SpanMut<'static> {
        // SAFETY: as the caller promises.
        unsafe { SpanMut::new(self.as_ptr(), self.len) }
    }

    pub(super) fn is_word(self) -> bool {
        matches!(self.len, 4 | 8) && self.address.is_multiple_of(self.len)
    }
}
