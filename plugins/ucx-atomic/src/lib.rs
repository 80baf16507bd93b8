//! atomic `ucx`: UCX's atomic operations, on the endpoints of spml `ucx`.

use std::ffi::CStr;
use std::ptr;
use std::sync::Arc;

use oxshmem_framework::{
    Amo, AmoKind, Arena, Atomic, AtomicChannel, Channel, Component, Error, Extension, Host, Remote,
    Result, SpanMut, enumeration, params, plugin,
};
use ucx_sys::extension::{Call, Endpoints, Transport};
use ucx_sys::*;

plugin! {
    /// Atomic operations through UCX.
    atomic "ucx" => UcxAtomic, priority 50;
}

enumeration! {
    enum Direct { Auto = "auto", Always = "always", Never = "never" }
}

params! {
    struct AtomicParams {
        /// When PEs use the processor's atomics on their own node's memory. auto: in a job of
        /// several nodes over TCP, where the target's processor performs remote atomics too.
        /// always: only safe if the network adapter's atomics are coherent with the processor's.
        direct: Direct = "auto", level = 5;
    }
}

struct UcxAtomic {
    direct: bool,
    pe: u32,
}

impl Component for UcxAtomic {
    type Params = AtomicParams;

    fn query(params: AtomicParams, host: Arc<dyn Host>) -> Result<Self> {
        let not_in_use = || Error::declined("it needs spml ucx, which is not in use");
        let spml = host.transport()?.ok_or_else(not_in_use)?;
        let handle = spml.extension(Transport::ID)?;
        let transport: &Transport = handle.and_then(|it| it.open()).ok_or_else(not_in_use)?;
        let job = host.job()?;
        let direct = match params.direct {
            // On one node UCX is in use only because the user asked for it.
            Direct::Auto => transport.cpu_performs_atomics && job.node_pes < job.n_pes,
            Direct::Always => true,
            Direct::Never => false,
        };
        Ok(Self { direct, pe: job.pe })
    }
}

impl Atomic for UcxAtomic {
    fn grants_direct(&self, _pe: u32, _arena: Arena) -> Result<bool> {
        Ok(self.direct)
    }

    fn ordered_with_transport(&self) -> Result<bool> {
        Ok(true)
    }

    fn open_channel(&self, channel: Arc<dyn Channel>) -> Result<Arc<dyn AtomicChannel>> {
        let handle = channel.extension(Endpoints::ID)?;
        let foreign = || Error::failed("the channel does not belong to spml ucx");
        Ok(Arc::new(UcxAtomicChannel {
            endpoints: *handle.and_then(|it| it.open()).ok_or_else(foreign)?,
            pe: self.pe,
            _channel: channel,
        }))
    }
}

struct UcxAtomicChannel {
    endpoints: Endpoints,
    pe: u32,
    /// Keeps `endpoints` valid.
    _channel: Arc<dyn Channel>,
}

impl UcxAtomicChannel {
    /// # Safety
    /// `result` stays valid until the operation completes.
    unsafe fn submit(
        &self,
        target: Remote,
        amo: Amo,
        result: Option<SpanMut>,
        wait: bool,
    ) -> Result<()> {
        let (endpoints, address, width) = (self.endpoints, target.address()?, target.len());
        // Where puts are messages, the CPU performs every atomic on this PE's memory anyway.
        if endpoints.puts_are_messages && target.pe() == self.pe {
            let word = ptr::with_exposed_provenance_mut(address as usize);
            // SAFETY: the address is in its owner's process, which is this one.
            let old = unsafe { SpanMut::new(word, width) }.apply(amo)?;
            result.inspect(|result| result.store_word(old));
            return Ok(());
        } else if !matches!(width, 4 | 8) || !address.is_multiple_of(width as u64) {
            return Err(Error::failed(format_args!(
                "{width} bytes at {address:#x} are not an aligned word of 4 or 8 bytes"
            )));
        }
        let (opcode, operand) = match amo.kind {
            AmoKind::Fetch => (UCP_ATOMIC_OP_ADD, 0),
            AmoKind::Swap => (UCP_ATOMIC_OP_SWAP, amo.operand),
            // UCX takes the new value from the reply buffer.
            AmoKind::CompareSwap => (UCP_ATOMIC_OP_CSWAP, amo.compare),
            AmoKind::Add => (UCP_ATOMIC_OP_ADD, amo.operand),
            AmoKind::And => (UCP_ATOMIC_OP_AND, amo.operand),
            AmoKind::Or => (UCP_ATOMIC_OP_OR, amo.operand),
            AmoKind::Xor => (UCP_ATOMIC_OP_XOR, amo.operand),
        };
        let is_update = !matches!(amo.kind, AmoKind::Fetch | AmoKind::CompareSwap);
        let call = Call {
            target,
            amo,
            is_batched: endpoints.puts_are_messages && is_update && result.is_none(),
            opcode,
            operand,
            result: result.map_or(ptr::null_mut(), SpanMut::as_ptr),
            wait,
        };
        // SAFETY: the channel is alive, and so is the message that it may return.
        unsafe {
            match (endpoints.submit)(endpoints.channel, &call) {
                none if none.is_null() => Ok(()),
                message => Err(Error::failed(CStr::from_ptr(message).to_string_lossy())),
            }
        }
    }
}

impl AtomicChannel for UcxAtomicChannel {
    fn fetch(&self, target: Remote<'_>, amo: Amo) -> Result<u64> {
        let (mut old, width) = ([0; 8], target.len().min(8));
        let start = (8 - width) * usize::from(cfg!(target_endian = "big"));
        // SAFETY: the call waits for completion.
        unsafe { self.submit(target, amo, Some((&mut old[start..][..width]).into()), true) }?;
        Ok(u64::from_ne_bytes(old))
    }

    fn post(&self, target: Remote<'_>, amo: Amo) -> Result<()> {
        // SAFETY: there is no result.
        unsafe { self.submit(target, amo, None, false) }
    }

    unsafe fn fetch_nbi(&self, result: SpanMut<'_>, target: Remote<'_>, amo: Amo) -> Result<()> {
        assert_eq!(result.len(), target.len(), "the result has another width");
        // SAFETY: the result stays valid until the next quiet, which completes the operation.
        unsafe { self.submit(target, amo, Some(result), false) }
    }
}
