//! An open device.

use std::sync::{Arc, Mutex};

use oxshmem_framework::{
    Buffer, Device, Error, Grid, Language, Queue, Reservation, Result, SpanMut, Ticket,
};

use crate::buffer::{Memory, PINNED};
use crate::queue::GpuQueue;
use crate::ranges::Ranges;
use crate::reservation::Reserved;
use crate::shared::Shared;
use crate::ticket::Export;
use crate::watchdog::Watchdog;
use crate::{Current, Gpu, Origin, Target, lock};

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
