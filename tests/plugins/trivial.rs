//! The least that an spml can be, so that what a call into a plugin costs can be measured.

#![forbid(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use oxshmem_framework::{Channel, Component, Host, Reach, Result, Sharing, Spml, plugin};

plugin! {
    /// Copies to and from the mapped address, and does nothing else.
    spml "trivial" => Trivial, priority 1;
}

struct Trivial;

impl Component for Trivial {
    type Params = ();

    fn query((): (), _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self)
    }
}

impl Spml for Trivial {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Node)
    }

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(Arc::new(Self))
    }
}

impl Channel for Trivial {
    fn quiet(&self) -> Result<()> {
        fence(Ordering::SeqCst);
        Ok(())
    }
}
