//! ctx `cuda` and `hip`: contexts that kernels use through `shmemg.h`.
//!
//! A context is a table of peers in device memory, a queue pair for each peer that is not mapped,
//! and a proxy thread that posts the queues' entries. All memory comes from the space's own kind.

mod context;
mod layout;
mod proxy;
mod vendor;

use std::sync::Arc;
use std::time::Duration;

use oxshmem_framework::{
    ByteSize, Component, DeviceContext, DeviceCtx, Error, Host, Members, Ranged, Result, params,
    plugin,
};

use crate::context::GpuContext;
use crate::vendor::{Cuda, Hip, Vendor};

plugin! {
    /// Contexts for kernels on NVIDIA GPUs. It is opened for a program's first device context.
    device_ctx "cuda" => GpuCtx<Cuda>, priority 50;
    /// Contexts for HIP kernels. It is opened for a program's first device context.
    device_ctx "hip" => GpuCtx<Hip>, priority 40;
}

params! {
    pub struct GpuParams {
        /// Entries in the queue to each PE that is not mapped, rounded down to a power of two.
        queue_depth: Ranged<1, 65536> = "256", level = 4;
        /// The most pinned host memory for one context's queues. They are made shallower to fit.
        queue_memory: ByteSize = "64M", level = 4;
        /// How long a proxy keeps polling after its last entry, before it starts to sleep.
        proxy_spin: Duration = "10ms", level = 5;
    }
}

struct GpuCtx<V> {
    vendor: V,
    params: GpuParams,
    host: Arc<dyn Host>,
}

impl<V: Vendor> Component for GpuCtx<V> {
    type Params = GpuParams;

    fn query(params: GpuParams, host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self {
            vendor: V::load()?,
            params,
            host,
        })
    }
}

// SAFETY: a context owns what its handle points to, or has it from the members.
unsafe impl<V: Vendor> DeviceCtx for GpuCtx<V> {
    fn create(&self, members: Arc<dyn Members>, version: u32) -> Result<Arc<dyn DeviceContext>> {
        if version != layout::VERSION {
            return Err(Error::failed(format_args!(
                "the program's shmemg.h has structures of version {version}, and the library's \
                 are of version {}: compile it again with this installation's headers",
                layout::VERSION
            )));
        }
        let flush = self.vendor.flush_register(members.device()?.ordinal()?);
        let context = GpuContext::new(members, flush, &self.params, &self.host)?;
        Ok(Arc::new(context))
    }
}
