//! memkind `hip`: memory on AMD GPUs, or on NVIDIA's where HIP is a layer over CUDA.

/// Calls HIP, and turns its status into an error that names the call.
macro_rules! call {
    ($cuda:ident | $($hip:tt)*) => { call!($($hip)*) };
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::sys::check(stringify!($function), $crate::sys::$function($($argument),*))
    };
}

/// For [`alike`].
macro_rules! pick {
    (type $cuda:ty, $hip:ty) => {
        $hip
    };
    ($cuda:expr, $hip:expr) => {
        $hip
    };
}

#[path = "../../cuda-driver/src/alike.rs"]
mod alike;
mod gpu;
mod kernel;
mod sys;

use oxshmem_framework::{DeviceChoice, Error, Result, enumeration, params, plugin};
use oxshmem_gpu_kind::{Driver, Gpu, Kind, Vendor};

plugin! {
    /// Memory on AMD GPUs, and on NVIDIA's for programs built for HIP's NVIDIA platform.
    device_class "hip" => Kind<HipDriver>, priority 40;
}

enumeration! {
    enum Platform { Auto = "auto", Amd = "amd", Nvidia = "nvidia" }
}

params! {
    struct HipParams {
        /// What serves this class. amd: HIP's own library. nvidia: the CUDA driver. auto: the first
        /// of those that has a device.
        platform: Platform = "auto", level = 2;
    }
}

struct HipDriver;

impl HipDriver {
    fn amd() -> Result<Box<dyn Driver>> {
        sys::hip()?;
        // SAFETY: it has no preconditions.
        unsafe { call!(hipInit(0)) }.map_err(|error| error.context("no usable AMD device"))?;
        sys::stop_calls_at_exit();
        Ok(Box::new(Self))
    }
}

impl Vendor for HipDriver {
    type Params = HipParams;

    fn load(params: HipParams) -> Result<Box<dyn Driver>> {
        match params.platform {
            Platform::Amd => Self::amd(),
            Platform::Nvidia => oxshmem_cuda_driver::load(),
            Platform::Auto => Self::amd().or_else(|amd| {
                let both = |cuda| format!("{amd}; on NVIDIA's platform: {cuda}");
                oxshmem_cuda_driver::load().map_err(|cuda| Error::declined(both(cuda)))
            }),
        }
    }
}

impl Driver for HipDriver {
    fn devices(&self) -> Result<Vec<String>> {
        alike::devices()
    }

    fn open(&self, choice: DeviceChoice) -> Result<Box<dyn Gpu>> {
        Ok(Box::new(gpu::Device::open(alike::only_an_ordinal(
            choice,
        )?)?))
    }

    fn more_queues(&self) -> Option<&'static str> {
        Some("set GPU_MAX_HW_QUEUES above the number of the program's streams of high priority")
    }
}
