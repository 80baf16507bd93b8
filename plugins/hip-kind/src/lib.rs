//! memkind `hip`: memory on AMD GPUs, or on NVIDIA's where HIP is a layer over CUDA.

/// Calls HIP, and turns its status into an error that names the call.
macro_rules! call {
    ($hip:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $hip.check(stringify!($function), $hip.$function($($argument),*))
    };
}

mod gpu;
mod kernel;
mod library;
mod stream;

use oxshmem_framework::{DeviceChoice, Error, Result, enumeration, params, plugin};
use oxshmem_gpu_kind::{Driver, Gpu, Kind, Vendor, only_an_ordinal, text_in};

use crate::library::Hip;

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

struct HipDriver(&'static Hip);

impl HipDriver {
    fn amd() -> Result<Box<dyn Driver>> {
        let hip = Hip::load()?;
        // SAFETY: it has no preconditions.
        unsafe { call!(hip, hipInit(0)) }.map_err(|error| error.context("no usable AMD device"))?;
        library::stop_calls_at_exit();
        Ok(Box::new(Self(hip)))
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
        let (mut count, mut names) = (0, Vec::new());
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.0, hipGetDeviceCount(&mut count)) }?;
        for device in 0..count {
            let mut name = [0; 256];
            // SAFETY: the buffer has the stated length. A device's handle is its ordinal.
            unsafe { call!(self.0, hipDeviceGetName(name.as_mut_ptr(), 256, device)) }?;
            names.push(text_in(&name));
        }
        Ok(names)
    }

    fn open(&self, choice: DeviceChoice) -> Result<Box<dyn Gpu>> {
        Ok(Box::new(gpu::HipGpu::open(
            self.0,
            only_an_ordinal(choice)?,
        )?))
    }

    fn more_queues(&self) -> Option<&'static str> {
        Some("set GPU_MAX_HW_QUEUES above the number of the program's streams of high priority")
    }
}
