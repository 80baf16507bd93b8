//! Pins the parts of this node's symmetric heaps that devices copy, so that they do it at full speed.
//!
//! What is pinned is a second mapping of a window of the heap. Pinning the program's own addresses
//! would break its own calls: drivers refuse to pin a range twice, and refuse a copy that crosses
//! the end of a pinned range. And a growing heap would need a new pin, though unpinning waits for
//! running kernels.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Mutex};

use oxshmem_framework::{Buffer, Device, Result, SpanMut};
use rustix::mm::{self, MremapFlags};

use super::pages::Pins;
use crate::base::{Shared, lock};

/// A shorter copy gains too little to pay for pinning a window.
pub(super) const LONG_COPY: usize = 256 << 10;
/// Long enough that a copy loses nothing by being split at the ends of windows.
const WINDOW: usize = 16 << 20;

/// The chunks of this PE's heap and of those that it maps, each with its owner's count of pins.
pub(super) type Pinnable = Mutex<Vec<(Range<usize>, Shared<Pins>)>>;

/// The windows that one device has pinned.
pub(super) struct Windows {
    heaps: Arc<Pinnable>,
    /// By address. `None` after a refusal, which is final.
    pins: Mutex<BTreeMap<usize, Option<Pin>>>,
}

/// While it exists, the heap's owner gives no page back to the system.
struct Pin {
    buffer: Option<Arc<dyn Buffer>>,
    alias: Range<usize>,
    count: Shared<Pins>,
}

impl Pin {
    fn new(device: &dyn Device, window: Range<usize>, count: &Shared<Pins>) -> Result<Self> {
        let (start, len) = (ptr::with_exposed_provenance_mut(window.start), window.len());
        // SAFETY: an old length of 0 maps shared pages again elsewhere, and fails for private ones.
        let alias = unsafe { mm::mremap(start, 0, len, MremapFlags::MAYMOVE) };
        let alias = alias.map_err(std::io::Error::from)?;
        count.add();
        let mut pin = Self {
            buffer: None,
            alias: alias.expose_provenance()..alias.addr() + len,
            count: count.clone(),
        };
        // SAFETY: the mapping outlives the buffer.
        pin.buffer = Some(unsafe { device.pin(SpanMut::new(alias.cast(), len)) }?);
        Ok(pin)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.buffer = None;
        let start = ptr::with_exposed_provenance_mut(self.alias.start);
        // SAFETY: the range is this value's own. Unmapping a valid range cannot fail.
        let _ = unsafe { mm::munmap(start, self.alias.len()) };
        self.count.remove();
    }
}

impl Windows {
    pub fn new(heaps: Arc<Pinnable>) -> Self {
        let pins = Mutex::default();
        Self { heaps, pins }
    }

    /// No copy of the device's is under way.
    pub fn unpin(&self) {
        // Not under the lock: the driver may wait for a kernel that waits for another thread's copy.
        let pins = std::mem::take(&mut *lock(&self.pins));
        drop(pins);
    }

    /// The first of the host's `bytes`, or all, at the address where `device` copies them fastest.
    pub fn fastest(
        &self,
        device: &dyn Device,
        bytes: Range<usize>,
        log: impl Fn(&str),
    ) -> Range<usize> {
        let heaps = lock(&self.heaps);
        let Some((chunk, count)) = heaps.iter().find(|it| it.0.contains(&bytes.start)) else {
            return bytes;
        };
        let offset = (bytes.start - chunk.start) % WINDOW;
        let start = bytes.start - offset;
        let end = chunk.end.min(start + WINDOW);
        let log = |why: &_| log(&format!("the heap at {start:#x} is not pinned: {why}"));
        let pin = || Pin::new(device, start..end, count).inspect_err(log).ok();
        let mut pins = lock(&self.pins);
        let pin = pins.entry(start).or_insert_with(pin).as_ref();
        let first = pin.map_or(start, |pin| pin.alias.start) + offset;
        first..first + (end.min(bytes.end) - bytes.start)
    }
}
