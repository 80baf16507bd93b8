//! The little that the memory kinds do not already hide of the vendors.

use std::ffi::c_int;

use libloading::os::unix::{Library, RTLD_LAZY};
use oxshmem_framework::{Error, Result};

pub trait Vendor: Sized + Send + Sync + 'static {
    /// Declines if the vendor's library is absent.
    fn load() -> Result<Self>;

    /// The address that a kernel's fence writes to flush the host data path, or 0.
    fn flush_register(&self, _ordinal: u32) -> usize {
        0
    }
}

/// glibc's and musl's. It finds a library only if the process has it already.
const RTLD_NOLOAD: c_int = 4;

/// Like a plugin, the library is never closed.
fn open(name: &str, flags: c_int) -> Result<&'static Library> {
    // SAFETY: a driver's constructors may run at any time.
    match unsafe { Library::open(Some(name), flags) } {
        Ok(library) => Ok(oxshmem_framework::sanitizer::keep(library)),
        Err(error) => Err(Error::declined(
            std::error::Error::source(&error).unwrap_or(&error),
        )),
    }
}

pub struct Cuda;

impl Vendor for Cuda {
    fn load() -> Result<Self> {
        let library = open("libcuda.so.1", RTLD_LAZY);
        library.map_err(|error| error.context("cannot load the CUDA driver"))?;
        Ok(Self)
    }
}

/// It has no library on HIP's NVIDIA platform.
pub struct Hip(Option<&'static Library>);

impl Vendor for Hip {
    fn load() -> Result<Self> {
        let releases = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"];
        let newest = |flags| releases.into_iter().find_map(|name| open(name, flags).ok());
        // The release that the program and its kind use, or a second runtime would be started.
        match newest(RTLD_LAZY | RTLD_NOLOAD).or_else(|| newest(RTLD_LAZY)) {
            None if Cuda::load().is_err() => Err(Error::declined(
                "cannot load libamdhip64, nor the CUDA driver in its place",
            )),
            library => Ok(Self(library)),
        }
    }

    /// A device that is coherent with the host has none.
    fn flush_register(&self, ordinal: u32) -> usize {
        /// `hipDeviceAttributeHdpMemFlushCntl`, whose answer is a whole pointer.
        const HDP_MEM_FLUSH_CNTL: c_int = 10_005;
        type GetAttribute = unsafe extern "C" fn(*mut usize, c_int, c_int) -> c_int;
        let mut register = 0;
        // SAFETY: that is the function's type for this attribute, and the pointer is to a local.
        let status = self.0.and_then(|library| unsafe {
            let get = library.get::<GetAttribute>("hipDeviceGetAttribute").ok()?;
            Some(get(&mut register, HDP_MEM_FLUSH_CNTL, ordinal as c_int))
        });
        if status == Some(0) { register } else { 0 }
    }
}
