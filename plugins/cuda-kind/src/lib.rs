//! memkind `cuda`: memory on NVIDIA GPUs.

use oxshmem_framework::{Result, plugin};
use oxshmem_gpu_kind::{Driver, Kind, Vendor};

plugin! {
    /// Memory on NVIDIA GPUs, through the CUDA driver.
    device_class "cuda" => Kind<Cuda>, priority 50;
}

struct Cuda;

impl Vendor for Cuda {
    type Params = ();

    fn load((): ()) -> Result<Driver> {
        oxshmem_cuda_driver::load()
    }
}
