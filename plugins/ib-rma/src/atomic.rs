//! atomic `ib`: every 8-byte word is updated by its owner's device, and every 4-byte word by a
//! processor of its owner's node. So all operations on one word are atomic against each other.

use std::sync::Arc;

use oxshmem_framework::{
    Amo, Arena, Atomic, AtomicChannel, Channel, Component, Error, Host, Remote, Result, SpanMut,
};
use rdma_sys::ibv_atomic_cap;

use crate::engine::Engine;
use crate::link::Link;
use crate::operation::Work;
use crate::params::AtomicParams;
use crate::stream::{Stream, target};
use crate::wire::{Request, encode};

pub struct IbAtomic {
    engine: Arc<Engine>,
    local: bool,
}

impl Component for IbAtomic {
    type Params = AtomicParams;

    fn query(params: AtomicParams, host: Arc<dyn Host>) -> Result<Self> {
        let transport = host.transport()?;
        let ask = |id| {
            transport
                .as_ref()
                .map_or(Ok(None), |spml| spml.extension(id))
        };
        let engine = Link::<Engine>::follow(ask)?;
        let device = &engine.endpoint.device;
        if device.limits.atomic_cap == ibv_atomic_cap::IBV_ATOMIC_NONE {
            let name = &device.name;
            return Err(Error::declined(format_args!("{name} has no atomics")));
        }
        let local = params.local;
        Ok(Self { engine, local })
    }
}

impl Atomic for IbAtomic {
    fn grants_direct(&self, pe: u32, _arena: Arena) -> Result<bool> {
        // Whoever asks for them, it is the owner's device that does the atomics on its memory.
        let endpoint = &self.engine.endpoint;
        Ok(endpoint.card.coherent && endpoint.card_of(pe)?.coherent)
    }

    fn ordered_with_transport(&self) -> Result<bool> {
        Ok(true)
    }

    fn open_channel(&self, transport: Arc<dyn Channel>) -> Result<Arc<dyn AtomicChannel>> {
        Ok(Arc::new(Atomics {
            stream: Link::follow(|id| transport.extension(id))?,
            local: self.local,
        }))
    }
}

/// Shares its stream with the transport's channel, whose fence, quiet and progress do for both.
struct Atomics {
    stream: Arc<Stream>,
    local: bool,
}

impl Atomics {
    /// Does the operation here if it can, and otherwise has `issue` send it.
    fn route(
        &self,
        word: Remote<'_>,
        amo: Amo,
        result: Option<SpanMut<'_>>,
        issue: impl FnOnce(Work<'_>) -> Result<()>,
    ) -> Result<()> {
        if word.len() == 8 {
            return issue(Work::Atomic(target(word)?, amo, result));
        }
        // It must not overtake what may have been fenced before it.
        if self.local
            && let Ok(mapped) = word.mapped()
            && self.stream.lane.is_idle_towards(word.pe())
        {
            let old = mapped.apply(amo)?;
            result.inspect(|result| result.store_word(old));
            return Ok(());
        }
        let (address, mut buffer) = (word.address(), [0; _]);
        let request = Request::Word { address, amo };
        issue(Work::Word(
            address,
            encode(&request, &mut buffer)?.into(),
            result,
        ))
    }

    /// `result` stays valid until the next quiet.
    fn start(&self, word: Remote<'_>, amo: Amo, result: Option<SpanMut<'_>>) -> Result<()> {
        // SAFETY: the result is the only span that must outlast the call.
        self.route(word, amo, result, |work| unsafe {
            self.stream.start(word.pe(), work)
        })
    }
}

impl AtomicChannel for Atomics {
    fn fetch(&self, word: Remote<'_>, amo: Amo) -> Result<u64> {
        let mut old = [0; 8];
        let result = Some(old.as_mut_slice().into());
        self.route(word, amo, result, |work| {
            self.stream.perform(word.pe(), [work])
        })?;
        Ok(u64::from_ne_bytes(old))
    }

    fn post(&self, word: Remote<'_>, amo: Amo) -> Result<()> {
        self.start(word, amo, None)
    }

    unsafe fn fetch_nbi(&self, result: SpanMut<'_>, word: Remote<'_>, amo: Amo) -> Result<()> {
        self.start(word, amo, Some(result))
    }
}
