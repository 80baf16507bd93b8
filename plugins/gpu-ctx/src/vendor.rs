//! The little that the memory kinds do not already hide of the vendors.

use std::ffi::c_int;

use oxshmem_framework::Result;
use oxshmem_gpu_kind::{Library, function, open_cuda, open_rocm};

pub trait Vendor: Sized + Send + Sync + 'static {
    /// Declines if the vendor's library is absent.
    fn load() -> Result<Self>;

    /// The address that a kernel's fence writes to flush the host data path, or 0.
    fn flush_register(&self, _ordinal: u32) -> usize {
        0
    }
}

pub struct Cuda;

impl Vendor for Cuda {
    fn load() -> Result<Self> {
        open_cuda().map(|_| Self)
    }
}

/// It has no library on HIP's NVIDIA platform.
pub struct Hip(Option<&'static Library>);

impl Vendor for Hip {
    fn load() -> Result<Self> {
        let on_nvidia = |amd| open_cuda().map(|_| None).map_err(|cuda| cuda.context(amd));
        open_rocm("amdhip64").map(Some).or_else(on_nvidia).map(Self)
    }

    /// A device that is coherent with the host has none.
    fn flush_register(&self, ordinal: u32) -> usize {
        /// `hipDeviceAttributeHdpMemFlushCntl`, whose answer is a whole pointer.
        const HDP_MEM_FLUSH_CNTL: c_int = 10_005;
        type GetAttribute = unsafe extern "C" fn(*mut usize, c_int, c_int) -> c_int;
        let mut register = 0;
        // SAFETY: that is the function's type for this attribute, and the pointer is to a local.
        let status = self.0.and_then(|library| unsafe {
            let get = function::<GetAttribute>(library, "hipDeviceGetAttribute").ok()?;
            Some(get(&mut register, HDP_MEM_FLUSH_CNTL, ordinal as c_int))
        });
        if status == Some(0) { register } else { 0 }
    }
}
