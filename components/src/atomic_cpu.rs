//! atomic `cpu`: the processor's own atomics on mapped memory.

use std::sync::Arc;

use oxshmem_framework::{
    Amo, Arena, Atomic, AtomicChannel, Channel, Component, Error, Host, Reach, Remote, Result,
    params,
};

params! {
    pub struct CpuParams {
        /// Let the runtime use the processor's atomic instructions itself. If false, every atomic
        /// operation is a call to this component.
        direct: bool = "true", level = 7;
    }
}

pub struct Cpu(CpuParams);

impl Component for Cpu {
    type Params = CpuParams;

    fn query(params: CpuParams, host: Arc<dyn Host>) -> Result<Self> {
        let job = host.job()?;
        if job.node_pes < job.n_pes {
            return Err(Error::declined("some PEs are on other nodes"));
        }
        if let Some(transport) = host.transport()?
            && transport.reach()? == Reach::Everywhere
        {
            return Err(Error::declined("the selected spml goes through a network"));
        }
        Ok(Self(params))
    }
}

impl Atomic for Cpu {
    fn grants_direct(&self, _pe: u32, _arena: Arena) -> Result<bool> {
        Ok(self.0.direct)
    }

    fn open_channel(&self, _transport: Arc<dyn Channel>) -> Result<Arc<dyn AtomicChannel>> {
        Ok(Arc::new(Instructions))
    }
}

struct Instructions;

impl AtomicChannel for Instructions {
    fn fetch(&self, target: Remote<'_>, amo: Amo) -> Result<u64> {
        target.mapped()?.apply(amo)
    }
}
