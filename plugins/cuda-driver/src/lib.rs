//! The CUDA driver's calls, for the `cuda` kind and for the `hip` kind on NVIDIA's platform.

/// Calls the driver, and turns its status into an error that names the call.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}

mod gpu;
mod rows;
mod stream;

use cudarc::driver::DriverError;
use cudarc::driver::sys::{CUdevice, CUresult};
use oxshmem_framework::{DeviceChoice, Error, Result};
use oxshmem_gpu_kind::{Driver, Gpu, cannot_load, only_an_ordinal, text_in};

const LIBRARY: &str = "libcuda.so.1";
/// The first that has every call made here, as the driver writes it.
const OLDEST_VERSION: i32 = 11_070;

/// Opens and initializes the driver.
pub fn load() -> Result<Box<dyn Driver>> {
    // `cudarc` panics if there is no library. Its own test for one gives no reason, and unloads it.
    // SAFETY: the driver's constructors may run at any time.
    let library = unsafe { libloading::Library::new(LIBRARY) };
    std::mem::forget(library.map_err(|error| cannot_load("the CUDA driver", &error))?);

    let mut version = 0;
    // SAFETY: the only pointer is to a local.
    unsafe { call!(cuInit(0)).and_then(|()| call!(cuDriverGetVersion(&mut version))) }?;
    if version < OLDEST_VERSION {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(Error::declined(format_args!(
            "the driver is for CUDA {major}.{minor}, and 11.7 or later is needed"
        )));
    }
    Ok(Box::new(CudaDriver))
}

struct CudaDriver;

impl Driver for CudaDriver {
    fn devices(&self) -> Result<Vec<String>> {
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceGetCount(&mut count)) }?;
        let name_of = |ordinal| {
            let (device, mut name) = (device(ordinal)?, [0; 256]);
            // SAFETY: the buffer has the stated length.
            unsafe { call!(cuDeviceGetName(name.as_mut_ptr(), 256, device)) }?;
            Ok(text_in(&name))
        };
        (0..count).map(name_of).collect()
    }

    fn open(&self, choice: DeviceChoice) -> Result<Box<dyn Gpu>> {
        Ok(Box::new(gpu::CudaGpu::open(only_an_ordinal(choice)?)?))
    }

    fn more_queues(&self) -> Option<&'static str> {
        Some("set CUDA_DEVICE_MAX_CONNECTIONS above the number of streams with such a kernel")
    }
}

fn device(ordinal: i32) -> Result<CUdevice> {
    let mut device = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuDeviceGet(&mut device, ordinal)) }?;
    Ok(device)
}

#[inline]
fn check(function: &str, status: CUresult) -> Result<()> {
    status.result().map_err(|error| describe(function, error))
}

#[cold]
fn describe(function: &str, error: DriverError) -> Error {
    match (error.error_string(), error.error_name()) {
        (Ok(text), Ok(name)) => {
            let (text, name) = (text.to_string_lossy(), name.to_string_lossy());
            Error::failed(format_args!("{function}: {text} ({name})"))
        }
        _ => Error::failed(format_args!("{function}: CUDA error {}", error.0 as u32)),
    }
}
