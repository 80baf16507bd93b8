//! ctx `cuda` and `hip`, the contexts that kernels use through `shmemg.h`, and scoll `gpu`.
//!
//! A context is tables of peers and teams in device memory, a queue to the peers that are not mapped,
//! and a proxy thread that issues the queue's entries. All memory comes from the space's own kind.

mod context;
mod kernels;
mod layout;
mod program;
mod proxy;
mod ring;
mod scoll;
mod teams;
mod vendor;

use std::sync::Arc;
use std::time::Duration;

use oxshmem_framework::{
    ByteSize, Component, DeviceContext, DeviceCtx, Error, Host, Members, Ranged, Result, params,
    plugin,
};

use crate::context::GpuContext;
use crate::scoll::GpuScoll;
use crate::vendor::{Cuda, Hip, Vendor};

plugin! {
    /// Contexts for kernels on NVIDIA GPUs. It is opened for a program's first device context.
    device_ctx "cuda" => GpuCtx<Cuda>, priority 50;
    /// Contexts for HIP kernels. It is opened for a program's first device context.
    device_ctx "hip" => GpuCtx<Hip>, priority 40;
    /// Collectives on the memory of NVIDIA and AMD GPUs, by kernels. It is opened for the first.
    device_scoll "gpu" => GpuScoll, priority 50;
}

params! {
    pub struct GpuParams {
        /// Entries of a context's queue for each PE that is not mapped. Their sum is rounded down to a
        /// power of two.
        queue_depth: Ranged<1, 65536> = "2048", level = 4;
        /// The most pinned host memory for one context's queue. It is made shallower to fit.
        queue_memory: ByteSize = "64M", level = 4;
        /// A team can be used in a kernel or on a stream if it was made while each member had fewer teams
        /// than this. Each takes 130 KiB of device memory in every context.
        teams: Ranged<2, 65536> = "64", level = 3;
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
    fn scratch_len(&self) -> Result<usize> {
        Ok((self.params.teams.get() as usize + 1) * layout::TEAM_SCRATCH)
    }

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
