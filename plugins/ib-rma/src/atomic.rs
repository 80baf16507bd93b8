//! atomic `ib`: every 8-byte word is updated by its owner's device, and every 4-byte word by a
//! processor of its owner's node. So all operations on one word are atomic against each other.

use std::sync::Arc;

use oxshmem_framework::transport::{Message, Sibling};
use oxshmem_framework::{
    Amo, Arena, Atomic, AtomicChannel, Channel, Component, Error, Host, Remote, Result, SpanMut,
};
use rdma_sys::*;

use crate::channel::{IbChannel, target};
use crate::network::Network;
use crate::operation::Work;
use crate::params::AtomicParams;

pub struct IbAtomic {
    network: Arc<Network>,
    local: bool,
}

fn not_selected() -> Error {
    Error::declined("it needs spml ib, which is not selected")
}

impl Component for IbAtomic {
    type Params = AtomicParams;

    fn query(params: AtomicParams, host: Arc<dyn Host>) -> Result<Self> {
        let spml = host.transport()?.ok_or_else(not_selected)?;
        let network = Sibling::<Network>::ask(|id| spml.extension(id))?.ok_or_else(not_selected)?;
        let device = &network.device;
        if device.limits.atomic_cap == IBV_ATOMIC_NONE {
            let name = &device.name;
            return Err(Error::declined(format_args!("{name} has no atomics")));
        }
        let local = params.local;
        Ok(Self { network, local })
    }
}

impl Atomic for IbAtomic {
    fn grants_direct(&self, pe: u32, _arena: Arena) -> Result<bool> {
        // Whoever asks for them, it is the owner's device that does the atomics on its memory.
        Ok(self.network.info.coherent && self.network.peer_info(pe)?.coherent)
    }

    fn ordered_with_transport(&self) -> Result<bool> {
        Ok(true)
    }

    fn open_channel(&self, transport: Arc<dyn Channel>) -> Result<Arc<dyn AtomicChannel>> {
        Ok(Arc::new(Atomics {
            channel: Sibling::ask(|id| transport.extension(id))?.ok_or_else(not_selected)?,
            local: self.local,
        }))
    }
}

/// It issues on the transport's channel, whose fence, quiet and progress do for both.
struct Atomics {
    channel: Arc<IbChannel>,
    local: bool,
}

impl Atomics {
    /// # Safety
    /// Unless it waits, `result` stays valid until the next quiet.
    unsafe fn perform(
        &self,
        word: Remote,
        amo: Amo,
        result: Option<SpanMut>,
        wait: bool,
    ) -> Result<()> {
        let request;
        let work = if word.len() == 8 {
            Work::Atomic(target(word)?, amo, result)
        } else if self.local
            && let Ok(mapped) = word.mapped()
            // It must not overtake what may have been fenced before it.
            && self.channel.lane.is_idle_towards(word.pe())
        {
            let old = mapped.apply(amo)?;
            result.inspect(|result| result.store_word(old));
            return Ok(());
        } else {
            request = Message::atomic(word, amo)?;
            Work::Word(word.address()?, request.bytes(), result)
        };
        // SAFETY: the result is the only span that must outlast the call.
        unsafe { self.channel.issue(word.pe(), [work], wait) }
    }
}

impl AtomicChannel for Atomics {
    fn fetch(&self, word: Remote<'_>, amo: Amo) -> Result<u64> {
        let mut old = [0; 8];
        // SAFETY: it waits.
        unsafe { self.perform(word, amo, Some(old.as_mut_slice().into()), true) }?;
        Ok(u64::from_ne_bytes(old))
    }

    fn post(&self, word: Remote<'_>, amo: Amo) -> Result<()> {
        // SAFETY: there is no result.
        unsafe { self.perform(word, amo, None, false) }
    }

    unsafe fn fetch_nbi(&self, result: SpanMut<'_>, word: Remote<'_>, amo: Amo) -> Result<()> {
        // SAFETY: the result stays valid until the next quiet.
        unsafe { self.perform(word, amo, Some(result), false) }
    }
}
