//! An open device.

use std::sync::{Arc, Mutex};

use oxshmem_framework::{
    Buffer, Device, Error, Grid, Language, Queue, Reservation, Result, SpanMut, Ticket,
};

use crate::buffer::{Memory, PINNED};
use crate::programs::Programs;
use crate::queue::GpuQueue;
use crate::ranges::Ranges;
use crate::reservation::Reserved;
use crate::ticket::Export;
use crate::watchdog::Watchdog;
use crate::{Allocation, Current, Gpu, Origin, Target, lock};

const RESULT_PAGE: usize = 4096;
const RESULT_SLOT: usize = 64;

/// What a device, its buffers and its queues keep alive together.
pub struct Shared {
    pub gpu: Box<dyn Gpu>,
    /// Copies work without the kernel, so its error is kept for the first atomic.
    pub kernel: Result<()>,
    /// The symmetric memory that it allocated or imported. The driver need not be asked about that.
    pub symmetric: Ranges<Target>,
    pub reserved: Ranges,
    pub watchdog: Watchdog,
    results: Mutex<Results>,
    programs: Mutex<Programs>,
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

    /// The same for giving something back, which is tried even if the device cannot be made current.
    pub fn tidy<T>(&self, call: impl FnOnce(&dyn Gpu) -> T) -> T {
        let _current = Current::enter(&*self.gpu);
        call(&*self.gpu)
    }

    pub fn target_at(&self, address: usize) -> Target {
        self.symmetric.find(address).map_or(Target::Own, |it| it.1)
    }

    /// The device memory from `address` on. In a reservation that is a run of pieces, where the
    /// driver would give all that is reserved. The run is empty where nothing is mapped yet.
    fn locate(&self, address: usize) -> Result<Option<Allocation>> {
        let Some(reserved) = self.reserved.rest(address) else {
            return self.gpu.locate(address);
        };
        let (base, target, mut len) = (address, self.target_at(address), 0);
        while let Some((rest, _)) =
            (self.symmetric.find(base + len)).filter(|it| it.1 == target && len < reserved)
        {
            len += rest;
        }
        let is_here = target == Target::Own;
        Ok(Some(Allocation { base, len, is_here }))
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
        let programs = std::mem::take(&mut *lock(&self.programs));
        self.tidy(|_| drop(programs));
        for &page in &lock(&self.results).pages {
            // SAFETY: every queue has gone, since each keeps this alive.
            self.tidy(|gpu| unsafe { gpu.release(Origin::AllocatedPinned, page) });
        }
    }
}

struct GpuDevice {
    shared: Arc<Shared>,
    ordinal: u32,
    /// For launches that have no stream. It is opened for the first.
    launches: Mutex<Option<GpuQueue>>,
}

pub fn open(gpu: Box<dyn Gpu>, ordinal: u32, watchdog: Watchdog) -> Result<Arc<dyn Device>> {
    // Now and not on first use: loading waits for running kernels, and one of the program's may
    // by then be waiting for that very atomic.
    let kernel = Current::enter(&*gpu).map(|_current| gpu.load_kernel())?;
    let shared = Arc::new(Shared {
        gpu,
        kernel: kernel.map_err(|error| error.context("atomics on this device need a kernel")),
        symmetric: Ranges::new(),
        reserved: Ranges::new(),
        watchdog,
        results: Mutex::default(),
        programs: Mutex::default(),
    });
    Ok(Arc::new(GpuDevice {
        shared,
        ordinal,
        launches: Mutex::default(),
    }))
}

impl GpuDevice {
    fn buffer(&self, origin: Origin, base: usize, offset: usize) -> Result<Arc<dyn Buffer>> {
        let shared = self.shared.clone();
        Ok(Arc::new(Memory {
            shared,
            origin,
            base,
            offset,
        }))
    }
}

// SAFETY: the driver allocates what is asked for, and says where an address is.
unsafe impl Device for GpuDevice {
    fn ordinal(&self) -> Result<u32> {
        Ok(self.ordinal)
    }

    fn allocate(&self, len: usize) -> Result<Arc<dyn Buffer>> {
        let address = self.shared.with(|gpu| gpu.allocate(len))?;
        self.buffer(Origin::Allocated, address, 0)
    }

    fn allocate_symmetric(&self, len: usize) -> Result<Arc<dyn Buffer>> {
        let address = self.shared.with(|gpu| gpu.allocate_symmetric(len))?;
        self.shared.symmetric.add(address, len, Target::Own);
        self.buffer(Origin::Symmetric, address, 0)
    }

    fn reserve(&self, len: usize) -> Result<Arc<dyn Reservation>> {
        Ok(Arc::new(Reserved::new(&self.shared, len)?))
    }

    unsafe fn adopt(&self, memory: SpanMut<'_>) -> Result<Arc<dyn Buffer>> {
        let (address, len) = (memory.as_ptr().addr(), memory.len());
        let problem = match self.shared.locate(address)? {
            None => "are not device memory of this class",
            Some(found) if !found.is_here => "are on another device",
            Some(found) if len > found.base + found.len - address => {
                "run past the end of their allocation"
            }
            Some(_) => return self.buffer(Origin::Adopted, address, 0),
        };
        Err(Error::failed(format_args!(
            "the {len} bytes at {address:#x} {problem}"
        )))
    }

    fn allocate_pinned(&self, len: usize) -> Result<Arc<dyn Buffer>> {
        let address = self.shared.with(|gpu| gpu.allocate_pinned(len))?;
        self.buffer(Origin::AllocatedPinned, address, 0)
    }

    unsafe fn pin(&self, memory: SpanMut<'_>) -> Result<Arc<dyn Buffer>> {
        self.shared.with(|gpu| gpu.pin(memory))?;
        let address = memory.as_ptr().expose_provenance();
        PINNED.add(address, memory.len(), ());
        self.buffer(Origin::Pinned, address, 0)
    }

    fn owns(&self, address: usize) -> Result<bool> {
        Ok(self.shared.locate(address)?.is_some())
    }

    fn import(&self, ticket: Ticket) -> Result<Arc<dyn Buffer>> {
        self.shared.with(|gpu| {
            let export = Export::open(gpu, &ticket.bytes)?;
            let bytes = export.handle;
            let base = gpu.import(Ticket { bytes, ..ticket }, export.len)?;
            (self.shared.symmetric).add(base, export.len, Target::Imported);
            self.buffer(Origin::Imported, base, export.offset)
        })
    }

    fn open_queue(&self) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(GpuQueue::open(&self.shared)?))
    }

    fn flush_remote_writes(&self) -> Result<bool> {
        self.shared.with(|gpu| gpu.flush_remote_writes())
    }

    fn time_sliced_as(&self) -> Result<String> {
        self.shared.with(|gpu| {
            if gpu.is_time_sliced() {
                gpu.identity()
            } else {
                Ok(String::new())
            }
        })
    }

    fn language(&self) -> Result<Language> {
        Ok(self.shared.gpu.language())
    }

    fn load(&self, kernel: &str, source: &[u8]) -> Result<u32> {
        let mut programs = lock(&self.shared.programs);
        let known = programs.find(kernel);
        let loaded =
            known.unwrap_or_else(|| self.shared.with(|gpu| programs.load(gpu, kernel, source)));
        Ok(loaded?.multiprocessors)
    }

    unsafe fn launch(
        &self,
        kernel: &str,
        grid: Grid,
        argument: &[u8],
        stream: Option<usize>,
    ) -> Result<()> {
        let unknown = || Error::failed(format_args!("the kernel {kernel} has not been loaded"));
        let handle = lock(&self.shared.programs)
            .find(kernel)
            .ok_or_else(unknown)??
            .handle;
        // SAFETY: the handle is of this device's, and the caller vouches for the rest.
        let launch = |stream| unsafe { self.shared.gpu.launch(handle, grid, argument, stream) };
        if let Some(stream) = stream {
            return self.shared.with(|_| launch(stream));
        }
        match &mut *lock(&self.launches) {
            Some(queue) => queue.run(launch),
            none => none.insert(GpuQueue::open(&self.shared)?).run(launch),
        }
    }
}
