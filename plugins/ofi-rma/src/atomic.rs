//! atomic `ofi`: every word is updated by its owner's adapter, or else every word by a processor of
//! its owner's node.

use std::sync::Arc;

use oxshmem_framework::transport::Sibling;
use oxshmem_framework::{
    Amo, Arena, Atomic, AtomicChannel, Channel, Component, Error, Host, Remote, Result, SpanMut,
};

use crate::channel::OfiChannel;
use crate::network::Network;
use crate::pacing::Urgency;

pub struct OfiAtomic {
    direct: bool,
}

fn not_selected() -> Error {
    Error::declined("it needs spml ofi, which is not selected")
}

impl Component for OfiAtomic {
    type Params = ();

    fn query((): (), host: Arc<dyn Host>) -> Result<Self> {
        let spml = host.transport()?.ok_or_else(not_selected)?;
        let network = Sibling::<Network>::ask(|id| spml.extension(id))?.ok_or_else(not_selected)?;
        let job = host.job()?;
        // On one node libfabric is in use only because the user asked for it.
        let direct = !network.provider.abilities.has_atomics && job.node_pes < job.n_pes;
        Ok(Self { direct })
    }
}

impl Atomic for OfiAtomic {
    fn grants_direct(&self, _pe: u32, _arena: Arena) -> Result<bool> {
        Ok(self.direct)
    }

    fn ordered_with_transport(&self) -> Result<bool> {
        Ok(true)
    }

    fn open_channel(&self, transport: Arc<dyn Channel>) -> Result<Arc<dyn AtomicChannel>> {
        let channel = Sibling::ask(|id| transport.extension(id))?;
        Ok(Arc::new(Atomics(channel.ok_or_else(not_selected)?)))
    }
}

/// It issues on the transport's channel, whose fence, quiet and progress do for both.
struct Atomics(Arc<OfiChannel>);

impl AtomicChannel for Atomics {
    fn fetch(&self, word: Remote<'_>, amo: Amo) -> Result<u64> {
        let (mut old, width) = ([0; 8], word.len());
        let start = (8 - width) * usize::from(cfg!(target_endian = "big"));
        // SAFETY: it waits.
        unsafe {
            (self.0).atomic(
                word,
                amo,
                Some((&mut old[start..][..width]).into()),
                Urgency::Awaited,
            )
        }?;
        Ok(u64::from_ne_bytes(old))
    }

    fn post(&self, word: Remote<'_>, amo: Amo) -> Result<()> {
        // SAFETY: there is no result.
        unsafe { self.0.atomic(word, amo, None, Urgency::Signal) }
    }

    unsafe fn fetch_nbi(&self, result: SpanMut<'_>, word: Remote<'_>, amo: Amo) -> Result<()> {
        assert_eq!(result.len(), word.len(), "the result has another width");
        // SAFETY: the result stays valid until the next quiet.
        unsafe { self.0.atomic(word, amo, Some(result), Urgency::Deferred) }
    }

    fn fence(&self) -> Result<()> {
        Ok(())
    }
}
