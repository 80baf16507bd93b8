//! spml `shm`: copies to and from the mapped memory of a PE on this node.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use oxshmem_framework::{
    Arena, Channel, Component, Host, Offers, Reach, Result, Sharing, Spml, params,
};

params! {
    pub struct ShmParams {
        /// Let the runtime load from and store to other PEs' memory itself. If false, every
        /// transfer is a call to this component and shmem_ptr gives NULL for other PEs.
        direct: bool = "true", level = 7;
    }
}

pub struct Shm(ShmParams);

impl Component for Shm {
    type Params = ShmParams;

    fn query(params: ShmParams, _host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self(params))
    }
}

impl Spml for Shm {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Node)
    }

    fn grants_direct(&self, _pe: u32, _arena: Arena) -> Result<bool> {
        Ok(self.0.direct)
    }

    fn open_channel(&self, _sharing: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(Arc::new(Copier))
    }

    fn offers(&self) -> Result<Offers> {
        Ok(Offers {
            pageable: true,
            ..Offers::default()
        })
    }
}

struct Copier;

impl Channel for Copier {
    fn fence(&self) -> Result<()> {
        fence(Ordering::Release);
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        fence(Ordering::SeqCst);
        Ok(())
    }
}
