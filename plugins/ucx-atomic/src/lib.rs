//! atomic `ucx`: UCX's atomic operations, on the endpoints of spml `ucx`.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::Arc;

use oxshmem_framework::{
    Amo, AmoKind, Arena, Atomic, AtomicChannel, Channel, Component, Error, Extension, Host, Remote,
    Result, SpanMut, enumeration, params, plugin,
};
use ucx_sys::extension::{Endpoints, Fetch, Slot, Transport};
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
    transport: Transport,
    direct: bool,
    pe: u32,
}

impl Component for UcxAtomic {
    type Params = AtomicParams;

    fn query(params: AtomicParams, host: Arc<dyn Host>) -> Result<Self> {
        let not_in_use = || Error::declined("it needs spml ucx, which is not in use");
        let spml = host.transport()?.ok_or_else(not_in_use)?;
        let handle = spml.extension(Transport::ID)?;
        let transport: Transport = *handle.and_then(|it| it.open()).ok_or_else(not_in_use)?;
        let job = host.job()?;
        let direct = match params.direct {
            // On one node UCX is in use only because the user asked for it.
            Direct::Auto => transport.cpu_performs_atomics && job.node_pes < job.n_pes,
            Direct::Always => true,
            Direct::Never => false,
        };
        Ok(Self {
            transport,
            direct,
            pe: job.pe,
        })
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
        Ok(Arc::new(Stream {
            transport: self.transport,
            endpoints: *handle.and_then(|it| it.open()).ok_or_else(foreign)?,
            pe: self.pe,
            _channel: channel,
        }))
    }
}

struct Stream {
    transport: Transport,
    endpoints: Endpoints,
    pe: u32,
    /// Keeps `endpoints` valid.
    _channel: Arc<dyn Channel>,
}

struct Call<'a> {
    transport: &'a Transport,
    target: Remote<'a>,
    amo: Amo,
}

impl Stream {
    /// Where puts are messages, the CPU performs every atomic on this PE's memory anyway.
    fn own_word<'a>(&self, target: Remote<'a>) -> Option<SpanMut<'a>> {
        let start = ptr::with_exposed_provenance_mut(target.address() as usize);
        // SAFETY: the address is in its owner's process, which is this one.
        (self.endpoints.post.is_some() && target.pe() == self.pe)
            .then(|| unsafe { SpanMut::new(start, target.len()) })
    }

    /// # Safety
    /// `result` is null, or the target's width can be written there until the operation completes.
    unsafe fn submit(
        &self,
        target: Remote<'_>,
        amo: Amo,
        result: *mut u8,
        wait: bool,
    ) -> Result<()> {
        let width = width_of(target)?;
        let transport = &self.transport;
        let call = Call {
            transport,
            target,
            amo,
        };
        let fetch = Fetch {
            pe: target.pe(),
            region: target.region(),
            key: target.key().as_ptr(),
            key_len: target.key().len(),
            result,
            width,
            wait,
            start,
            argument: ptr::from_ref(&call).cast(),
        };
        // SAFETY: the channel is alive, and `start` gets its `Call`.
        unsafe { outcome((self.endpoints.submit)(self.endpoints.channel, &fetch)) }
    }
}

fn width_of(target: Remote<'_>) -> Result<usize> {
    let (address, width) = (target.address(), target.len());
    if matches!(width, 4 | 8) && address.is_multiple_of(width as u64) {
        return Ok(width);
    }
    Err(Error::failed(format_args!(
        "{width} bytes at {address:#x} are not an aligned word of 4 or 8 bytes"
    )))
}

/// # Safety
/// A function of a live channel's [`Endpoints`] returned `message`.
unsafe fn outcome(message: *const c_char) -> Result<()> {
    if message.is_null() {
        return Ok(());
    }
    // SAFETY: it is a C string that lives as long as the channel.
    Err(Error::failed(
        unsafe { CStr::from_ptr(message) }.to_string_lossy(),
    ))
}

/// This always fetches. The reply costs what an acknowledgement would, and tells `quiet` that
/// the operation is done without a further round trip.
unsafe extern "C" fn start(call: *const c_void, slot: &mut Slot) -> ucs_status_ptr_t {
    // SAFETY: `submit` passes a `Call` that outlives this function.
    let call = unsafe { &*call.cast::<Call<'_>>() };
    let (amo, width) = (call.amo, call.target.len());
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
    // SAFETY: the slot's pointers are valid until completion, and its worker is locked.
    unsafe {
        SpanMut::new(slot.operand.cast(), width).store_word(operand);
        SpanMut::new(slot.reply.cast(), width).store_word(amo.operand);
        let parameters = &mut *slot.parameters;
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        parameters.datatype = (width as u64) << UCP_DATATYPE_SHIFT | u64::from(UCP_DATATYPE_CONTIG);
        parameters.reply_buffer = slot.reply.cast();
        (call.transport.ucp_atomic_op_nbx)(
            slot.endpoint,
            opcode,
            slot.operand.cast(),
            1,
            call.target.address(),
            slot.key,
            parameters,
        )
    }
}

impl AtomicChannel for Stream {
    fn fetch(&self, target: Remote<'_>, amo: Amo) -> Result<u64> {
        if let Some(word) = self.own_word(target) {
            return word.apply(amo);
        }
        let mut old = [0; 8];
        let unused = 8 - target.len().min(8);
        let low_bytes = &mut old[unused * usize::from(cfg!(target_endian = "big"))..];
        // SAFETY: the call waits for completion.
        unsafe { self.submit(target, amo, low_bytes.as_mut_ptr(), true) }?;
        Ok(u64::from_ne_bytes(old))
    }

    fn post(&self, target: Remote<'_>, amo: Amo) -> Result<()> {
        if let Some(word) = self.own_word(target) {
            return word.apply(amo).map(drop);
        }
        let is_update = !matches!(amo.kind, AmoKind::Fetch | AmoKind::CompareSwap);
        let Some(post) = self.endpoints.post.filter(|_| is_update) else {
            // SAFETY: there is no result.
            return unsafe { self.submit(target, amo, ptr::null_mut(), false) };
        };
        let (channel, width) = (self.endpoints.channel, width_of(target)?);
        // SAFETY: the channel is alive, and the target is a word of a registered region.
        unsafe { outcome(post(channel, target.pe(), target.address(), width, amo)) }
    }

    unsafe fn fetch_nbi(&self, result: SpanMut<'_>, target: Remote<'_>, amo: Amo) -> Result<()> {
        if let Some(word) = self.own_word(target) {
            return word.apply(amo).map(|old| result.store_word(old));
        }
        assert_eq!(result.len(), target.len(), "the result has another width");
        // SAFETY: the result stays valid until the next quiet, which completes the operation.
        unsafe { self.submit(target, amo, result.as_ptr(), false) }
    }
}
