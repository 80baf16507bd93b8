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

use oxshmem_framework::{Buffer, Result};
use rustix::mm::{self, MremapFlags};

use super::{Gpu, Memory};
use crate::lock;
use crate::memory::Pins;

/// A shorter copy gains too little to pay for pinning a window.
pub(super) const LONG_COPY: usize = 256 << 10;
/// Long enough that a copy loses nothing by being split at the ends of windows.
const WINDOW: usize = 16 << 20;

struct Heaps {
    /// Of this PE's heap and of those that it has mapped.
    chunks: Vec<(Range<usize>, &'static Pins)>,
    /// By their `Gpu`'s address and their window's. `None` after a refusal, which is final.
    pins: BTreeMap<(usize, usize), Option<Pin>>,
}

static HEAPS: Mutex<Heaps> = Mutex::new(Heaps {
    chunks: Vec::new(),
    pins: BTreeMap::new(),
});

struct Pin {
    // Dropped before the mapping.
    _buffer: Arc<dyn Buffer>,
    alias: Alias,
}

/// While it exists, the heap's owner gives no page back to the system.
struct Alias {
    address: usize,
    len: usize,
    count: &'static Pins,
}

impl Pin {
    fn new(gpu: &Gpu, window: Memory<'_>, count: &'static Pins) -> Result<Self> {
        let (start, len) = (window.as_ptr().cast(), window.len);
        // SAFETY: an old length of 0 maps shared pages again elsewhere, and fails for private ones.
        let alias = unsafe { mm::mremap(start, 0, len, MremapFlags::MAYMOVE) };
        let address = alias.map_err(std::io::Error::from)?.expose_provenance();
        count.add();
        let alias = Alias {
            address,
            len,
            count,
        };
        // SAFETY: the mapping outlives the buffer.
        let span = unsafe { Memory::host(address, len).span() };
        // SAFETY: the memory stays valid for as long as the component may use it.
        let _buffer = unsafe { gpu.device.pin(span) }?;
        Ok(Self { _buffer, alias })
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        // SAFETY: the range is this value's own. Unmapping a valid range cannot fail.
        let _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(self.address), self.len) };
        self.count.remove();
    }
}

/// Lets devices pin a new chunk of a heap.
///
/// # Safety
/// It is whole pages of one mapping, which stays, as `count` does, until [`forget_heaps`].
pub(crate) unsafe fn offer_to_devices(chunk: Range<usize>, count: &'static Pins) {
    lock(&HEAPS).chunks.push((chunk, count));
}

/// No copy is under way.
pub(super) fn forget_heaps() {
    lock(&HEAPS).chunks.clear();
    unpin(|_| true);
}

/// No copy of `gpu`'s is under way.
pub(super) fn unpin_for(gpu: &Gpu) {
    unpin(|owner| owner == ptr::from_ref(gpu).addr());
}

fn unpin(is_wanted: impl Fn(usize) -> bool) {
    let mut heaps = lock(&HEAPS);
    let taken = Vec::from_iter(heaps.pins.extract_if(.., |key, _| is_wanted(key.0)));
    // The driver may wait for a kernel that waits for another thread's copy.
    drop(heaps);
    drop(taken);
}

/// The first bytes of `memory`, or all, at the address where `gpu` copies them fastest.
pub(super) fn fastest_view<'a>(gpu: &Gpu, memory: Memory<'a>) -> Memory<'a> {
    if memory.gpu.is_some() {
        return memory;
    }
    let Heaps { chunks, pins } = &mut *lock(&HEAPS);
    let Some((chunk, count)) = chunks.iter().find(|it| it.0.contains(&memory.address)) else {
        return memory;
    };
    let offset = (memory.address - chunk.start) % WINDOW;
    let start = memory.address - offset;
    let window = Memory::host(start, WINDOW.min(chunk.end - start));
    let pin = || {
        let log = |why: &_| gpu.log(&format!("the heap at {start:#x} is not pinned: {why}"));
        Pin::new(gpu, window, count).inspect_err(log).ok()
    };
    let key = (ptr::from_ref(gpu).addr(), start);
    let pin = pins.entry(key).or_insert_with(pin).as_ref();
    let start = pin.map_or(start, |pin| pin.alias.address);
    Memory::host(start + offset, memory.len.min(window.len - offset))
}
