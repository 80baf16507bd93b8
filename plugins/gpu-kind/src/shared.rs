//! What outlasts a device's buffers and queues.

use std::sync::Mutex;

use oxshmem_framework::Result;

use crate::programs::Programs;
use crate::ranges::Ranges;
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
    pub results: Mutex<Results>,
    pub programs: Mutex<Programs>,
}

/// Pinned slots for old values and flags, one for each queue. They are kept until the device
/// is closed, because freeing pinned memory waits for the program's kernels.
#[derive(Default)]
pub struct Results {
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
    pub fn locate(&self, address: usize) -> Result<Option<Allocation>> {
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
