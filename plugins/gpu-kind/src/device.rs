//! An open device.

use std::sync::{Arc, Mutex};

use oxshmem_framework::{Buffer, Device, Error, Queue, Result, SpanMut, Ticket};

use crate::buffer::Memory;
use crate::queue::GpuQueue;
use crate::ranges::Ranges;
use crate::watchdog::Watchdog;
use crate::{Current, Gpu, Origin, Target, lock};

const RESULT_PAGE: usize = 4096;
const RESULT_SLOT: usize = 64;

/// What a device, its buffers and its queues keep alive together.
pub struct Shared {
    pub gpu: Box<dyn Gpu>,
    /// Copies work without the kernel, so its error is kept for the first atomic.
    pub kernel: Result<()>,
    pub imported: Ranges,
    /// Those that it allocated. The driver need not be asked about them.
    pub segments: Ranges,
    pub watchdog: Watchdog,
    results: Mutex<Results>,
}

/// Pinned slots for old values and flags, one for each queue. They are kept until the device
/// is closed, because freeing pinned memory waits for the program's kernels.
#[derive(Default)]
struct Results {
    pages: Vec<usize>,
    free: Vec<usize>,
}

impl Shared {
    pub fn with<T>(&self, call: impl FnOnce(&dyn Gpu) -> Result<T>) -> Result<T> {
        let _current = Current::enter(&*self.gpu)?;
        call(&*self.gpu)
    }

    /// # Safety
    /// As for [`Gpu::release`].
    pub unsafe fn release(&self, origin: Origin, address: usize) {
        let _current = Current::enter(&*self.gpu);
        // SAFETY: the caller's promise.
        unsafe { self.gpu.release(origin, address) }
    }

    pub fn target_at(&self, address: usize) -> Target {
        match self.imported.rest_from(address) {
            Some(_) => Target::Imported,
            None => Target::Own,
        }
    }

    /// Whether this process's `address` is on a sibling device, which this one may copy but not
    /// store to.
    pub fn is_on_a_sibling(&self, address: usize) -> Result<bool> {
        Ok(self.segments.rest_from(address).is_none()
            && self.gpu.locate(address)?.is_some_and(|it| !it.is_here))
    }

    pub fn take_result_slot(&self) -> Result<usize> {
        let mut results = lock(&self.results);
        if let Some(slot) = results.free.pop() {
            return Ok(slot);
        }
        let page = self.with(|gpu| gpu.allocate_pinned(RESULT_PAGE))?;
        results.pages.push(page);
        let others = (page + RESULT_SLOT..page + RESULT_PAGE).step_by(RESULT_SLOT);
        results.free.extend(others);
        Ok(page)
    }

    pub fn return_result_slot(&self, slot: usize) {
        lock(&self.results).free.push(slot);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        for &page in &lock(&self.results).pages {
            // SAFETY: every queue has gone, since each keeps this alive.
            unsafe { self.release(Origin::AllocatedPinned, page) }
        }
    }
}

struct GpuDevice {
    shared: Arc<Shared>,
    ordinal: u32,
}

pub fn open(gpu: Box<dyn Gpu>, ordinal: u32, watchdog: Watchdog) -> Result<Arc<dyn Device>> {
    // Now and not on first use: loading waits for running kernels, and one of the program's may
    // by then be waiting for that very atomic.
    let kernel = {
        let _current = Current::enter(&*gpu)?;
        gpu.load_kernel()
    };
    let shared = Arc::new(Shared {
        gpu,
        kernel: kernel.map_err(|error| error.context("atomics on this device need a kernel")),
        imported: Ranges::new(),
        segments: Ranges::new(),
        watchdog,
        results: Mutex::default(),
    });
    Ok(Arc::new(GpuDevice { shared, ordinal }))
}

// SAFETY: the driver allocates what is asked for, and says where an address is.
unsafe impl Device for GpuDevice {
    fn ordinal(&self) -> Result<u32> {
        Ok(self.ordinal)
    }

    fn allocate(&self, len: usize) -> Result<Arc<dyn Buffer>> {
        let address = self.shared.with(|gpu| gpu.allocate(len))?;
        Ok(Memory::taken(&self.shared, Origin::Allocated, address))
    }

    fn allocate_symmetric(&self, len: usize) -> Result<Arc<dyn Buffer>> {
        let shared = &self.shared;
        let address = shared.with(|gpu| gpu.allocate_segment(len))?;
        shared.segments.add(address, len);
        Ok(Memory::taken(shared, Origin::AllocatedSegment, address))
    }

    unsafe fn adopt(&self, memory: SpanMut<'_>) -> Result<Arc<dyn Buffer>> {
        let (address, len) = (memory.as_ptr().addr(), memory.len());
        let problem = match self.shared.gpu.locate(address)? {
            None => "are not device memory of this class",
            Some(found) if !found.is_here => "are on another device",
            Some(found) if len > found.base + found.len - address => {
                "run past the end of their allocation"
            }
            Some(_) => return Ok(Memory::adopted(&self.shared, address)),
        };
        Err(Error::failed(format_args!(
            "the {len} bytes at {address:#x} {problem}"
        )))
    }

    fn allocate_pinned(&self, len: usize) -> Result<Arc<dyn Buffer>> {
        let address = self.shared.with(|gpu| gpu.allocate_pinned(len))?;
        let origin = Origin::AllocatedPinned;
        Ok(Memory::taken(&self.shared, origin, address))
    }

    unsafe fn pin(&self, memory: SpanMut<'_>) -> Result<Arc<dyn Buffer>> {
        Memory::pin(&self.shared, memory)
    }

    fn owns(&self, address: usize) -> Result<bool> {
        Ok(self.shared.gpu.locate(address)?.is_some())
    }

    fn import(&self, ticket: Ticket) -> Result<Arc<dyn Buffer>> {
        Memory::import(&self.shared, ticket)
    }

    fn open_queue(&self) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(GpuQueue::open(&self.shared)?))
    }
}
