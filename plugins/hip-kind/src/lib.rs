//! memkind `hip`: memory on AMD GPUs, or on NVIDIA's where HIP is a layer over CUDA.

/// Calls HIP, and turns its status into an error that names the call.
macro_rules! call {
    ($cuda:ident | $($hip:tt)*) => { call!($($hip)*) };
    ($function:ident $arguments:tt) => {{
        use $crate::library::{check, hip};
        check(stringify!($function), || call_in!(hip(), $function $arguments))
    }};
}

/// For [`alike`] and [`plain`].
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
mod copies;
mod gpu;
mod kernel;
mod library;
#[path = "../../cuda-driver/src/plain.rs"]
mod plain;

/// Declarations only: a function is called through `call!`.
mod sys {
    pub use hip_sys::hiprt::hipMemcpyKind::hipMemcpyDefault;
    pub use hip_sys::hiprt::*;
}

use oxshmem_framework::{Error, Result, enumeration, params, plugin};
use oxshmem_gpu_kind::{Driver, Kind, Vendor, answer, call_in};

use crate::sys::hipRuntimeGetVersion;

plugin! {
    /// Memory on AMD GPUs, and on NVIDIA's for programs built for HIP's NVIDIA platform.
    device_class "hip" => Kind<Hip>, priority 40;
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

fn amd() -> Result<Driver> {
    library::initialize()?;
    // SAFETY: the pointer is to a local.
    let version = answer(|it| unsafe { call!(hipRuntimeGetVersion(it)) })?;
    alike::driver(
        format!("HIP {}.{}", version / 10_000_000, version / 100_000 % 100),
        "set GPU_MAX_HW_QUEUES above the number of the program's streams of high priority",
    )
}

struct Hip;

impl Vendor for Hip {
    type Params = HipParams;

    fn load(params: HipParams) -> Result<Driver> {
        match params.platform {
            Platform::Amd => amd(),
            Platform::Nvidia => oxshmem_cuda_driver::load(),
            Platform::Auto => amd().or_else(|amd| {
                let both = |cuda| format!("{amd}; on NVIDIA's platform: {cuda}");
                oxshmem_cuda_driver::load().map_err(|cuda| Error::declined(both(cuda)))
            }),
        }
    }
}
