//! UCX's remote writes, reads and atomics.

use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::transport::{Worker, lock, pieces};
use oxshmem_framework::{Remote, Result, Span, SpanMut};
use ucx_sys::extension::Call;
use ucx_sys::*;

use crate::endpoint::Endpoint;
use crate::link::Counter;
use crate::operation::Operation;
use crate::worker::{PIECE_COPIED, UcxWorker};

/// Each piece that completes shows that the peer is alive, so none may take long.
const PIECE_IN_PLACE: usize = 4 << 20;

/// This PE's end of a transfer, and its [`place`].
#[derive(Clone, Copy)]
pub enum Local<'a> {
    Source(Span<'a>, Option<Place>),
    Dest(SpanMut<'a>, Option<Place>),
}

/// Memory that UCX uses in place. It takes a device's for the host's unless it is given the handle.
#[derive(Clone, Copy)]
pub struct Place {
    device: Option<(ucp_mem_h, ucs_memory_type_t)>,
}

/// `None` for bytes that go through a bounce buffer.
///
/// UCX would register memory that is not symmetric itself. It cannot do that to read-only pages, and
/// it remembers the pages of an address until it sees the C library unmap them, which it may never do.
pub fn place(worker: &UcxWorker, bytes: Span<'_>) -> Option<Place> {
    let (regions, address) = (&worker.network.context.regions, bytes.as_ptr().addr());
    match worker.network.puts_are_messages {
        true => Some(Place { device: None }),
        false => regions.find(address, bytes.len(), |_, &it| Place {
            device: Some(it).filter(|it| it.1 != UCS_MEMORY_TYPE_HOST),
        }),
    }
}

/// Starts every piece of a write or read, and waits only for bounce buffers.
///
/// # Safety
/// The counter, and local bytes other than a bounced source, stay valid until the counter is zero
/// or the network has failed.
pub unsafe fn start(
    worker: &UcxWorker,
    endpoint: &Endpoint,
    local: Local,
    remote: Remote,
    counter: &Counter,
) -> Result<()> {
    let (network, ucx) = (&worker.network, worker.network.ucx);
    let (Local::Source(_, place) | Local::Dest(_, place)) = local;
    let is_bounced = place.is_none();
    let usual = match network.context.devices.is_tcp_only() {
        true => PIECE_COPIED,
        false => PIECE_IN_PLACE,
    };
    for range in pieces(remote.len(), if is_bounced { PIECE_COPIED } else { usual }) {
        let (address, len) = (remote.address()? + range.start as u64, range.len());
        let mut operation = Operation::on(endpoint, Some(counter));
        if is_bounced {
            worker.wait(|| {
                let mut buffers = lock(&worker.buffers);
                // SAFETY: the buffer is this operation's alone until it completes.
                let with_bytes = buffers
                    .take(len)
                    .map(|it| unsafe { (it, *buffers.bytes(it, len).keep()) });
                operation.buffer = with_bytes;
                with_bytes.is_some()
            })?;
        }
        let start = match (local, operation.buffer) {
            (Local::Source(source, _), None) => source.part(range).as_ptr().cast_mut(),
            (Local::Dest(dest, _), None) => dest.part(range).as_ptr(),
            (Local::Source(source, _), Some((_, buffer))) => {
                buffer.copy_from(source.part(range));
                buffer.as_ptr()
            }
            (Local::Dest(dest, _), Some((_, buffer))) => {
                // SAFETY: the caller keeps it valid until the operation completes.
                operation.result = Some(*unsafe { dest.part(range).keep() });
                buffer.as_ptr()
            }
        };
        let (locked, raw) = (worker.lock_for(endpoint), endpoint.raw());
        let key = endpoint.key(&locked, remote.region(), remote.key())?;
        // SAFETY: the worker is locked. The bytes are the operation's, or as the caller promises.
        unsafe {
            operation.start(|_, with| {
                if let Some(device) = place.and_then(|it| it.device) {
                    with.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
                    (with.memh, with.memory_type) = device;
                }
                match local {
                    Local::Source(..) => {
                        (ucx.ucp_put_nbx)(raw, start.cast(), len, address, key, with)
                    }
                    Local::Dest(..) => {
                        (ucx.ucp_get_nbx)(raw, start.cast(), len, address, key, with)
                    }
                }
            });
        }
        // The peer sees nothing of a remote write or read, yet our answers queue behind them.
        let unseen = || endpoint.health.unseen.fetch_add(len, Relaxed) % usual + len;
        if !network.puts_are_messages && unseen() >= usual {
            endpoint.send_heartbeat(&locked);
        }
    }
    Ok(())
}

/// This always fetches. The reply costs what an acknowledgement would, and tells `quiet` that the
/// operation is done without a further round trip.
///
/// # Safety
/// The counter and the call's result stay valid until the counter is zero or the network has failed.
pub unsafe fn atomic(
    worker: &UcxWorker,
    endpoint: &Endpoint,
    call: &Call,
    counter: &Counter,
) -> Result<()> {
    let (locked, target, width) = (worker.lock_for(endpoint), call.target, call.target.len());
    let key = endpoint.key(&locked, target.region(), target.key())?;
    let (raw, submit) = (endpoint.raw(), worker.network.ucx.ucp_atomic_op_nbx);
    let (mut operation, address) = (Operation::on(endpoint, Some(counter)), target.address()?);
    // SAFETY: the worker is locked, the words are the operation's, and as the caller promises.
    unsafe {
        operation.result = (!call.result.is_null()).then(|| SpanMut::new(call.result, width));
        operation.start(|operation, with| {
            let [operand, reply] = [0, 1].map(|index| &raw mut (*operation).words[index]);
            SpanMut::new(operand.cast(), width).store_word(call.operand);
            SpanMut::new(reply.cast(), width).store_word(call.amo.operand);
            with.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
            with.datatype = (width as u64) << UCP_DATATYPE_SHIFT | u64::from(UCP_DATATYPE_CONTIG);
            with.reply_buffer = reply.cast();
            submit(raw, call.opcode, operand.cast(), 1, address, key, with)
        });
    }
    Ok(())
}
