//! Active messages: requests, probes, and puts over TCP.
//!
//! UCX emulates a put over TCP with a message and its acknowledgement, and a flush with two more.
//! Here a put is one message, which is answered if it asks to be, and now and then to show life.
//!
//! Eager messages and UCX's emulated atomics share one connection and are handled in order, so an
//! answer confirms all that went before, and a fence has nothing to do.

use std::ffi::c_void;
use std::sync::Arc;
use std::{ptr, slice};

use oxshmem_framework::transport::{Locked, Message, Worker};
use oxshmem_framework::{Result, Span, SpanMut};
use ucx_sys::*;

use crate::entry;
use crate::link::{Counter, Link};
use crate::log::checked;
use crate::network::Network;
use crate::operation::Operation;

/// The most that one put carries. With its headers it fills one of UCX's 64 KiB TCP segments.
pub const LARGEST_PUT: usize = (64 << 10) - 128;

/// An address; that of a counter at the asking PE, or zero; the sender's number and the kind.
type Header = [u64; 3];

const PUT: u64 = 0;
const BATCH: u64 = 1;
const REQUEST: u64 = 2;
/// Its payload is stored at the address, and the counter falls if there is one.
const ANSWER: u64 = 3;

pub enum Content<'a> {
    /// Bytes for an address. The counter falls once they may be reused.
    Put(u64, Span<'a>, &'a Counter),
    /// Entries that have their own addresses. There may be none.
    Batch(Vec<u8>),
    /// With the place for its answer.
    Request(Span<'a>, SpanMut<'a>),
}

/// # Safety
/// No other thread has the worker `raw`, which keeps the network alive.
pub unsafe fn listen(network: &Arc<Network>, raw: ucp_worker_h) -> Result<()> {
    let handler = ucp_am_handler_param_t {
        field_mask: u64::from(
            UCP_AM_HANDLER_PARAM_FIELD_ID
                | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
                | UCP_AM_HANDLER_PARAM_FIELD_CB
                | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        ),
        id: 0,
        flags: UCP_AM_FLAG_WHOLE_MSG,
        cb: Some(on_message),
        arg: Arc::as_ptr(network).cast_mut().cast(),
    };
    // SAFETY: as the caller promises.
    checked(network.ucx, || unsafe {
        (network.ucx.ucp_worker_set_am_recv_handler)(raw, &handler)
    })
}

/// `arrived` falls once the peer has handled this and all earlier messages.
///
/// # Safety
/// The counters and spans stay valid until their counter is zero, or the network has failed.
pub unsafe fn send(
    _: &Locked<impl Worker>,
    link: &Link,
    content: Content,
    arrived: Option<&Counter>,
) {
    let (kind, address, payload, source, sent) = match content {
        Content::Put(address, source, sent) => (PUT, address, vec![], Some(source), Some(sent)),
        Content::Batch(entries) => (BATCH, 0, entries, None, None),
        Content::Request(it, answer) => (REQUEST, answer.as_ptr() as u64, it.to_vec(), None, None),
    };
    arrived.inspect(|counter| counter.add());
    let counter = arrived.map_or(0, |it| ptr::from_ref(it).expose_provenance() as u64);
    let mut operation = Operation::on(link, sent);
    operation.words = [address, counter, origin(&link.network, kind)];
    operation.payload = payload;
    // SAFETY: as the caller promises.
    unsafe { start(link.raw(), UCP_AM_SEND_FLAG_REPLY, operation, source) }
}

fn origin(network: &Network, kind: u64) -> u64 {
    kind << 32 | u64::from(network.base.job.pe)
}

/// Sends `source`, or else the operation's own payload.
///
/// # Safety
/// As for [`Operation::start`].
unsafe fn start(endpoint: ucp_ep_h, flags: u32, operation: Operation, source: Option<Span<'_>>) {
    let (send, header_len) = (operation.ucx.ucp_am_send_nbx, size_of::<Header>());
    // SAFETY: the header and payload are the operation's, which lasts until completion.
    unsafe {
        operation.start(|operation, with| {
            let source = source.unwrap_or((&(*operation).payload)[..].into());
            let (header, data) = ((*operation).words.as_ptr().cast(), source.as_ptr().cast());
            with.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
            with.flags = UCP_AM_SEND_FLAG_EAGER | flags;
            send(endpoint, 0, header, header_len, data, source.len(), with)
        });
    }
}

unsafe extern "C" fn on_message(
    network: *mut c_void,
    header: *const c_void,
    _header_len: usize,
    payload: *mut c_void,
    len: usize,
    from: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    // SAFETY: `listen` passed the network, and the worker is locked. The message comes from `start`
    // on a PE of this job, whose addresses are trusted as UCX's own emulation trusts them.
    unsafe {
        let network = &*network.cast::<Network>();
        let [address, counter, sender] = header.cast::<Header>().read_unaligned();
        let (kind, is_first) = (sender >> 32, network.liveness.hear(sender as u32));
        let payload = match len {
            0 => &[],
            _ => slice::from_raw_parts(payload.cast::<u8>(), len),
        };
        let (base, mut answer) = (&network.base, Operation::unwatched(network.ucx));
        answer.words = [address, counter, origin(network, ANSWER)];
        match kind {
            _ if base.has_failed() => return UCS_OK,
            BATCH => entry::apply(payload).unwrap_or_else(|error| base.fail(error)),
            REQUEST => {
                let reply =
                    Message::read(payload.into()).serve(&*base.host, &network.context.regions);
                answer.payload = reply.bytes().to_vec();
            }
            _ => entry::store(address, payload),
        }
        if kind == ANSWER && counter != 0 {
            Counter::subtract(ptr::with_exposed_provenance(counter as usize));
        } else if kind != ANSWER && (counter != 0 || is_first) {
            // Unasked, it tells a sender whose probe is far back in the queue that the queue moves.
            start((*from).reply_ep, 0, answer, None);
        }
    }
    UCS_OK
}
