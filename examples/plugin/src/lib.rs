//! spml `reorder`: shared memory that is as disorderly as OpenSHMEM allows.
//!
//! On one node a put normally lands at once, so a program that lacks a fence or a quiet works until
//! it meets a network. Run it with `--mca spml reorder` to see it fail at your desk.

mod backlog;

use std::sync::Arc;
use std::time::Duration;

use oxshmem_framework::{
    Channel, Component, Error, Host, Kept, Ranged, Reach, Remote, Result, Sharing, Span, SpanMut,
    Spml, params, plugin,
};

use crate::backlog::{Backlog, Order};

plugin! {
    /// Delays and reorders transfers on one node, so that a missing fence or quiet shows.
    spml "reorder" => Reorder, priority 1;
}

params! {
    struct ReorderParams {
        /// Chooses each transfer's delay. Try several.
        seed: Ranged<0, 1_000_000_000> = "1", level = 2;
        /// The longest that a transfer is held back.
        delay: Duration = "200us", level = 2;
    }
}

struct Reorder {
    params: ReorderParams,
    host: Arc<dyn Host>,
}

impl Component for Reorder {
    type Params = ReorderParams;

    fn query(params: ReorderParams, host: Arc<dyn Host>) -> Result<Self> {
        let job = host.job()?;
        if job.node_pes < job.n_pes {
            return Err(Error::declined("some PEs are on other nodes"));
        }
        Ok(Self { params, host })
    }
}

impl Spml for Reorder {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Node)
    }

    fn start(&self) -> Result<()> {
        let (seed, delay) = (self.params.seed.get(), self.params.delay);
        let text = format!("seed {seed}, delays of up to {delay:?}");
        self.host.log(1, &text)
    }

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        let ReorderParams { seed, delay } = self.params;
        let backlog = Backlog::new(&self.host, seed.get() as u64, delay)?;
        Ok(Arc::new(Shuffler(backlog)))
    }
}

struct Shuffler(Backlog);

impl Shuffler {
    /// Copies later, in two halves: even one transfer's bytes may arrive in any order.
    fn copy_later(
        &self,
        pe: u32,
        order: Order,
        dest: Kept<SpanMut<'static>>,
        source: Kept<Span<'static>>,
        owner: Option<Arc<Vec<u8>>>,
    ) -> Result<()> {
        let start = dest.as_ptr().addr();
        // At a multiple of 16, so that no element is torn.
        let middle = ((start + dest.len() / 2) & !15).saturating_sub(start);
        for half in [0..middle, middle..dest.len()] {
            let owner = owner.clone();
            if !half.is_empty() {
                self.0.hold(pe, half.len(), order, move || {
                    dest.part(half.clone()).copy_from(source.part(half));
                    drop(owner);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}

impl Channel for Shuffler {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        let copy = Arc::new(source.to_vec());
        // SAFETY: `dest` is valid until `quiet`, which performs the put, and the put owns `copy`.
        let (there, here) = unsafe { (dest.mapped()?.keep(), Span::from(&copy[..]).keep()) };
        self.copy_later(dest.pe(), Order::Fenced, there, here, Some(copy))
    }

    unsafe fn put_nbi(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        // SAFETY: both are valid until `quiet`, which performs the put.
        let (there, here) = unsafe { (dest.mapped()?.keep(), source.keep()) };
        self.copy_later(dest.pe(), Order::Fenced, there, here, None)
    }

    /// At once, so that it overtakes every put that is held.
    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        dest.copy_from(source.mapped()?.read_only());
        Ok(())
    }

    unsafe fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        // SAFETY: both are valid until `quiet`, which performs the get.
        let (here, there) = unsafe { (dest.keep(), source.mapped()?.read_only().keep()) };
        self.copy_later(source.pe(), Order::Free, here, there, None)
    }

    fn fence(&self) -> Result<()> {
        self.0.fence();
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        self.0.complete(|_| true)
    }

    fn quiet_pe(&self, pe: u32) -> Result<()> {
        self.0.complete(|target| target == pe)
    }

    fn progress(&self) -> Result<()> {
        self.0.progress()
    }
}

#[test]
fn conforms() {
    use oxshmem_framework::conformance::Kit;

    for seed in [1, 2] {
        let report = Kit::spml::<Reorder>().set("seed", seed).run();
        report.assert_passed();
    }
}
