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

use oxshmem_framework::{Error, Result, Span};
use ucx_sys::*;

use crate::batch;
use crate::endpoint::Endpoint;
use crate::library::checked;
use crate::network::Network;
use crate::operation::{Operation, Tally};
use crate::worker::{Locked, Worker};

/// The most that one put carries. With its headers it fills one of UCX's 64 KiB TCP segments.
pub const LARGEST_PUT: usize = (64 << 10) - 128;

const LARGEST_ANSWER: usize = 256;

/// An address; that of a tally at the asking PE, or zero; and the sender's number.
type Header = [u64; 3];

#[derive(Clone, Copy)]
enum Kind {
    /// Stores the payload at the address, and answers if there is a tally.
    Put,
    /// The same for a payload of entries that have their own addresses.
    Batch,
    /// Has the host serve the payload. The address is for the answer.
    Request,
    /// Stores the payload at the address, and settles the tally if there is one.
    Answer,
}

pub fn listen(worker: &Locked<'_>) -> Result<()> {
    let network = worker.network();
    let handlers: [(Kind, ucp_am_recv_callback_t); 4] = [
        (Kind::Batch, Some(on_message::<{ Kind::Batch as u32 }>)),
        (Kind::Put, Some(on_message::<{ Kind::Put as u32 }>)),
        (Kind::Request, Some(on_message::<{ Kind::Request as u32 }>)),
        (Kind::Answer, Some(on_message::<{ Kind::Answer as u32 }>)),
    ];
    handlers.into_iter().try_for_each(|(kind, cb)| {
        let handler = ucp_am_handler_param_t {
            field_mask: u64::from(
                UCP_AM_HANDLER_PARAM_FIELD_ID
                    | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
                    | UCP_AM_HANDLER_PARAM_FIELD_CB
                    | UCP_AM_HANDLER_PARAM_FIELD_ARG,
            ),
            id: kind as u32,
            flags: UCP_AM_FLAG_WHOLE_MSG,
            cb,
            arg: Arc::as_ptr(network).cast_mut().cast(),
        };
        // SAFETY: the worker is locked, and keeps the network alive.
        checked(network.ucx, || unsafe {
            (network.ucx.ucp_worker_set_am_recv_handler)(worker.raw(), &handler)
        })
    })
}

/// Sends a put. `sent` settles once `source` may be reused, and `arrived` once it has been stored.
///
/// # Safety
/// `source` and the tallies stay valid until then, or until the network has failed.
pub unsafe fn put(
    _worker: &Locked<'_>,
    endpoint: &Endpoint,
    (address, source): (u64, Span<'_>),
    sent: &Tally,
    arrived: Option<&Tally>,
) {
    let mut operation = Operation::on(endpoint, Some(sent));
    operation.words = header(&endpoint.network, address, arrived);
    // SAFETY: as the caller promises.
    unsafe { send(endpoint.raw(), Kind::Put, operation, Some(source)) }
}

/// Sends a batch, which may be empty. `arrived` settles once the peer has handled it and all
/// earlier messages.
///
/// # Safety
/// The tally stays valid until then, or until the network has failed.
pub unsafe fn batch(
    _worker: &Locked<'_>,
    endpoint: &Endpoint,
    batch: Vec<u8>,
    arrived: Option<&Tally>,
) {
    let mut operation = Operation::on(endpoint, None);
    operation.words = header(&endpoint.network, 0, arrived);
    operation.payload = batch;
    // SAFETY: as the caller promises.
    unsafe { send(endpoint.raw(), Kind::Batch, operation, None) }
}

pub fn request(worker: &Worker, listener: &Worker, pe: u32, message: &[u8]) -> Result<Vec<u8>> {
    // Whether it was served, the length of the answer or of the error, and that.
    let mut reply = [0u8; 3 + LARGEST_ANSWER];
    let answered = Tally::default();
    let endpoint = worker.endpoint(pe, listener)?;
    let mut operation = Operation::on(&endpoint, None);
    let address = reply.as_mut_ptr().expose_provenance() as u64;
    operation.words = header(&worker.network, address, Some(&answered));
    operation.payload = message.to_vec();
    let locked = worker.lock();
    // SAFETY: the worker is locked, and the wait ends only with the answer or a failure.
    unsafe { send(endpoint.raw(), Kind::Request, operation, None) };
    drop(locked);
    worker.wait(listener, || answered.is_settled())?;
    let [served, low, high, answer @ ..] = &reply;
    let answer = &answer[..u16::from_le_bytes([*low, *high]).into()];
    match served {
        0 => Err(Error::failed(String::from_utf8_lossy(answer))
            .context(format_args!("PE {pe} cannot serve a request"))),
        _ => Ok(answer.to_vec()),
    }
}

fn serve(network: &Network, message: &[u8]) -> Vec<u8> {
    let (served, mut answer) = match network.host.serve(message) {
        Ok(answer) if answer.len() <= LARGEST_ANSWER => (true, answer),
        Ok(_) => (false, b"the answer is too long".into()),
        Err(error) => (false, error.to_string().into()),
    };
    answer.truncate(LARGEST_ANSWER);
    let len = (answer.len() as u16).to_le_bytes();
    [&[served.into()], &len[..], &answer].concat()
}

/// `answered` counts the answer from now on.
fn header(network: &Network, address: u64, answered: Option<&Tally>) -> Header {
    answered.inspect(|tally| tally.add());
    let tally = answered.map_or(0, |tally| ptr::from_ref(tally).expose_provenance());
    [address, tally as u64, network.job.pe.into()]
}

/// Sends `source`, or else the operation's own payload.
///
/// # Safety
/// As for [`Operation::start`].
unsafe fn send(endpoint: ucp_ep_h, kind: Kind, operation: Operation, source: Option<Span<'_>>) {
    // SAFETY: the header and payload are the operation's, which lasts until completion.
    unsafe {
        operation.start(|operation, parameters| {
            let operation = &*operation;
            let source = source.unwrap_or(operation.payload[..].into());
            parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
            parameters.flags = UCP_AM_SEND_FLAG_EAGER;
            if !matches!(kind, Kind::Answer) {
                parameters.flags |= UCP_AM_SEND_FLAG_REPLY;
            }
            (operation.ucx.ucp_am_send_nbx)(
                endpoint,
                kind as u32,
                operation.words.as_ptr().cast(),
                size_of::<Header>(),
                source.as_ptr().cast(),
                source.len(),
                parameters,
            )
        });
    }
}

unsafe extern "C" fn on_message<const KIND: u32>(
    network: *mut c_void,
    header: *const c_void,
    _header_len: usize,
    payload: *mut c_void,
    len: usize,
    origin: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    // SAFETY: `listen` passed the network, and the worker is locked. The message comes from `send`
    // on a PE of this job, whose addresses are trusted as UCX's own emulation trusts them.
    unsafe {
        let network = &*network.cast::<Network>();
        let [address, tally, sender] = header.cast::<Header>().read_unaligned();
        let payload = match len {
            0 => &[],
            _ => slice::from_raw_parts(payload.cast::<u8>(), len),
        };
        let mut answer = Operation::unwatched(network.ucx);
        answer.words = [address, tally, network.job.pe.into()];
        let is_first = network.liveness.hear(sender);
        if network.has_failed() {
            return UCS_OK;
        } else if KIND == Kind::Request as u32 {
            answer.payload = serve(network, payload);
        } else if KIND != Kind::Batch as u32 {
            batch::store(address, payload);
        } else if let Err(error) = batch::apply(payload) {
            network.fail(network.job.pe, error);
        }
        if KIND == Kind::Answer as u32 {
            if tally != 0 {
                Tally::settle(ptr::with_exposed_provenance(tally as usize));
            }
        } else if tally != 0 || is_first {
            // Unasked, it tells a sender whose probe is far back in the queue that the queue moves.
            send((*origin).reply_ep, Kind::Answer, answer, None);
        }
    }
    UCS_OK
}
