//! The CUDA driver's calls, for the `cuda` kind and for the `hip` kind on NVIDIA's platform.

/// Calls the driver, and turns its status into an error that names the call.
macro_rules! call {
    ($function:ident $(| $hip:ident)? ($($argument:expr),* $(,)?)) => {
        $crate::check(stringify!($function), $crate::sys::$function($($argument),*))
    };
}

/// For [`alike`] and [`plain`].
macro_rules! pick {
    (type $cuda:ty, $hip:ty) => {
        $cuda
    };
    ($cuda:expr, $hip:expr) => {
        $cuda
    };
}

mod alike;
mod copies;
mod gpu;
mod plain;
mod rows;
mod stream;
mod virtual_memory;

use cudarc::driver::{DriverError, sys};
use oxshmem_framework::{Error, Result};
use oxshmem_gpu_kind::{Driver, answer, open_cuda};

/// The first that has every call made here, as the driver writes it.
const OLDEST_VERSION: i32 = 11_070;

/// Opens and initializes the driver.
pub fn load() -> Result<Driver> {
    // `cudarc` panics if there is no library. Its own test for one gives no reason, and unloads it.
    open_cuda()?;
    // SAFETY: the only pointer is to a local.
    let version =
        answer(|it| unsafe { call!(cuInit(0)).and_then(|()| call!(cuDriverGetVersion(it))) })?;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if version < OLDEST_VERSION {
        return Err(Error::declined(format_args!(
            "the driver is for CUDA {major}.{minor}, and 11.7 or later is needed"
        )));
    }
    alike::driver(
        format!("the driver for CUDA {major}.{minor}"),
        "set CUDA_DEVICE_MAX_CONNECTIONS above the number of streams with such a kernel",
    )
}

#[inline]
fn check(function: &str, status: sys::CUresult) -> Result<()> {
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
