//! An spml for one node that goes by keys and addresses, and never by a mapping.
//!
//! Where Yama limits tracing, run the job under `unshare --map-current-user --keep-caps`.

#[allow(dead_code, reason = "the mock adapter uses the rest")]
mod target;

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use oxshmem_framework::{
    Channel, Component, Host, Offers, Reach, Remote, Result, Sharing, Span, SpanMut, Spml, plugin,
};

use crate::target::{Target, key};

plugin! {
    /// Cross-memory attach: the kernel copies between the PEs of a node.
    spml "cma" => Cma, priority 60;
}

struct Cma;

impl Component for Cma {
    type Params = ();

    fn query((): (), _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self)
    }
}

impl Spml for Cma {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Node)
    }

    fn offers(&self) -> Result<Offers> {
        Ok(Offers {
            keys: true,
            ..Offers::default()
        })
    }

    unsafe fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
        Ok(key(region, memory, memory))
    }

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(Arc::new(Self))
    }
}

impl Channel for Cma {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        Target::of(dest)?.write(source)
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        Target::of(source)?.read(dest)
    }

    fn quiet(&self) -> Result<()> {
        fence(Ordering::SeqCst);
        Ok(())
    }
}
