//! Reaches the CUDA double's device memory, as an adapter does across the bus.
//!
//! A device address outside the accepted regions is used as it is, and so faults.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use oxshmem_framework::{Error, Result, Span, SpanMut};

/// By region: its addresses, and where the adapter finds the first.
type Regions = BTreeMap<u32, (Range<usize>, usize)>;

#[derive(Default)]
pub struct Bus(Mutex<Regions>);

impl Bus {
    fn regions(&self) -> MutexGuard<'_, Regions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn accept(&self, region: u32, memory: SpanMut<'_>) -> Result<()> {
        type Translate = unsafe extern "C" fn(*const u8) -> *mut u8;
        // SAFETY: the double is loaded already, and `tests/doubles/gpu.h` has the function's type.
        let found = unsafe {
            let double = libloading::Library::new("libcuda.so.1").map_err(Error::failed)?;
            let translate = double.get::<Translate>("gpu_double_bus_address");
            translate.map_err(Error::failed)?(memory.as_ptr())
        };
        let start = memory.as_ptr().addr();
        let accepted = (start..start + memory.len(), found.expose_provenance());
        self.regions().insert(region, accepted);
        Ok(())
    }

    pub fn forget(&self, region: u32) {
        self.regions().remove(&region);
    }

    pub fn is_in_use(&self) -> bool {
        !self.regions().is_empty()
    }

    fn translate(&self, pointer: *const u8) -> *mut u8 {
        let (regions, address) = (self.regions(), pointer.expose_provenance());
        let region = regions.values().find(|it| it.0.contains(&address));
        let address = region.map_or(address, |(range, found)| found + (address - range.start));
        std::ptr::with_exposed_provenance_mut(address)
    }

    pub fn source<'a>(&self, span: Span<'a>) -> Span<'a> {
        // SAFETY: these are the same bytes.
        unsafe { Span::new(self.translate(span.as_ptr()), span.len()) }
    }

    pub fn dest<'a>(&self, span: SpanMut<'a>) -> SpanMut<'a> {
        // SAFETY: these are the same bytes.
        unsafe { SpanMut::new(self.translate(span.as_ptr()), span.len()) }
    }
}
