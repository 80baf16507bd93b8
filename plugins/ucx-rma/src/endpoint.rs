//! One worker's connection to one PE, its unpacked keys, and the watch on its health.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use oxshmem_framework::Result;
use ucx_sys::*;

use crate::context::READ_BACK_REGION;
use crate::library::{checked, describe, release};
use crate::network::{Card, Network};
use crate::operation::{Operation, Tally};
use crate::worker::Locked;
use crate::{lock, message};

/// How often an endpoint is examined within `spml_ucx_timeout`.
pub const CHECKS_PER_TIMEOUT: u32 = 4;

pub struct Endpoint {
    pub network: Arc<Network>,
    pub pe: u32,
    raw: AtomicPtr<ucp_ep>,
    /// By region; null until first use.
    keys: Mutex<BTreeMap<u32, AtomicPtr<ucp_rkey>>>,
    /// As the peer's card gives it.
    read_back: Option<(u64, Vec<u8>)>,
    /// Its lanes may lead through more than one adapter, here or there.
    pub spans_adapters: bool,
    /// Probes that the peer has not answered.
    pub probes: Tally,
    /// The first probe has been answered.
    pub is_established: AtomicBool,
    /// Calls that UCX has not completed.
    pub unfinished: Tally,
    /// Something was sent since the last probe.
    was_used: AtomicBool,
    /// Something that had to wait for the peer has completed since the last check.
    has_advanced: AtomicBool,
    /// Bytes written or read so far.
    unseen: AtomicUsize,
    /// Checks since the last sign of life.
    silent_checks: AtomicU32,
}

impl Endpoint {
    /// Starts to connect, and sends the first probe.
    pub fn connect(worker: &Locked<'_>, pe: u32, card: Card) -> Result<Arc<Self>> {
        let network = worker.network();
        let endpoint = Arc::new(Self {
            network: network.clone(),
            pe,
            raw: AtomicPtr::default(),
            keys: Mutex::default(),
            read_back: card.read_back,
            spans_adapters: card.has_several_adapters
                || network.context.devices.has_several_adapters(),
            probes: Tally::default(),
            is_established: AtomicBool::new(false),
            unfinished: Tally::default(),
            was_used: AtomicBool::new(false),
            has_advanced: AtomicBool::new(false),
            unseen: AtomicUsize::new(0),
            silent_checks: AtomicU32::new(0),
        });
        let params = ucp_ep_params_t {
            field_mask: u64::from(
                UCP_EP_PARAM_FIELD_REMOTE_ADDRESS
                    | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE
                    | UCP_EP_PARAM_FIELD_ERR_HANDLER,
            ),
            address: card.address.as_ptr().cast(),
            err_mode: error_mode(network.ucx),
            err_handler: ucp_err_handler_t {
                cb: Some(on_error),
                arg: Arc::as_ptr(&endpoint).cast_mut().cast(),
            },
            ..Default::default()
        };
        // SAFETY: the worker is locked, and keeps the endpoint for as long as UCX may call back.
        checked(network.ucx, || unsafe {
            (network.ucx.ucp_ep_create)(worker.raw(), &params, endpoint.raw.as_ptr())
        })?;
        endpoint.probe(worker);
        Ok(endpoint)
    }

    pub fn raw(&self) -> ucp_ep_h {
        self.raw.load(Relaxed)
    }

    pub fn key(&self, _worker: &Locked<'_>, region: u32, packed: &[u8]) -> Result<ucp_rkey_h> {
        let (mut keys, ucx) = (lock(&self.keys), self.network.ucx);
        let key = keys.entry(region).or_default().get_mut();
        if key.is_null() {
            // SAFETY: the worker is locked, and the peer's `ucp_rkey_pack` made these bytes.
            checked(ucx, || unsafe {
                (ucx.ucp_ep_rkey_unpack)(self.raw(), packed.as_ptr().cast(), key)
            })
            .map_err(|error| error.context(format_args!("cannot use a key of PE {}", self.pe)))?;
        }
        Ok(*key)
    }

    /// Reads a word of the peer. An adapter acknowledges a write before it is in memory, but lets no
    /// read pass it.
    ///
    /// # Safety
    /// The tally stays valid until it is settled, or the network has failed.
    pub unsafe fn read_back(&self, worker: &Locked<'_>, tally: &Tally) -> Result<()> {
        let Some((address, packed)) = &self.read_back else {
            return Ok(());
        };
        let key = self.key(worker, READ_BACK_REGION, packed)?;
        // SAFETY: the worker is locked, and the word lands in the operation.
        unsafe {
            Operation::on(self, Some(tally)).start(|operation, with| {
                let word = (&raw mut (*operation).words[1]).cast();
                (self.network.ucx.ucp_get_nbx)(self.raw(), word, 8, *address, key, with)
            });
        }
        Ok(())
    }

    pub fn note_start(&self) {
        self.unfinished.add();
        self.was_used.store(true, Relaxed);
    }

    pub fn note_end(&self, status: ucs_status_t) {
        // SAFETY: `note_start` added to it.
        unsafe { Tally::settle(&self.unfinished) };
        if status != UCS_OK {
            self.fail(status);
        }
    }

    /// Something that had to wait for the peer has completed. A probe may be queued behind more.
    pub fn note_life(&self) {
        self.has_advanced.store(true, Relaxed);
    }

    /// Counts bytes that the peer's CPU does not see. Says if there are `limit` since it last did.
    pub fn count_unseen(&self, len: usize, limit: usize) -> bool {
        let before = self.unseen.fetch_add(len, Relaxed);
        before % limit + len >= limit
    }

    /// Shows the peer that this PE is alive.
    pub fn send_heartbeat(&self, worker: &Locked<'_>) {
        // SAFETY: there is no tally.
        unsafe { message::batch(worker, self, Vec::new(), None) };
    }

    fn fail(&self, status: ucs_status_t) {
        self.network
            .fail(self.pe, describe(self.network.ucx, status));
    }

    fn probe(&self, worker: &Locked<'_>) {
        // SAFETY: the tally lives as long as the worker.
        unsafe { message::batch(worker, self, Vec::new(), Some(&self.probes)) };
        self.was_used.store(false, Relaxed);
    }

    /// TCP retransmits for a quarter of an hour before it gives up on a silent host, and never
    /// gives up on a frozen process. Checks are counted, not timed, so a job can be suspended.
    pub fn examine(&self, worker: &Locked<'_>) {
        let has_advanced = self.has_advanced.swap(false, Relaxed);
        if !self.probes.is_settled() {
            if has_advanced || self.network.liveness.was_heard(self.pe) {
                self.silent_checks.store(0, Relaxed);
                // The peer's own probe may be queued behind the bytes that we are reading.
                self.send_heartbeat(worker);
            } else if self.silent_checks.fetch_add(1, Relaxed) + 1 >= CHECKS_PER_TIMEOUT {
                let timeout = self.network.params.timeout;
                let cause = format_args!("no answer for {timeout:?} (spml_ucx_timeout)");
                self.network.fail(self.pe, cause);
            }
        } else if self.was_used.load(Relaxed) || !self.unfinished.is_settled() {
            self.silent_checks.store(0, Relaxed);
            self.probe(worker);
        }
    }

    /// Closes without a word to the peer, which may be gone. Everything has been quieted.
    ///
    /// # Safety
    /// The endpoint is not used again, and `closing` outlasts the closure.
    pub unsafe fn close(&self, _worker: &Locked<'_>, closing: &Tally) {
        let ucx = self.network.ucx;
        let keys = mem::take(&mut *lock(&self.keys));
        // SAFETY: the worker is locked, and no operation uses the keys.
        unsafe {
            for key in keys.into_values().map(AtomicPtr::into_inner) {
                if !key.is_null() {
                    (ucx.ucp_rkey_destroy)(key);
                }
            }
            // Only this mode allows a forced close. Destroying the worker closes the others.
            if error_mode(ucx) != UCP_ERR_HANDLING_MODE_PEER {
                return;
            }
            Operation::on(self, Some(closing)).start(|_, parameters| {
                parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
                parameters.flags = UCP_EP_CLOSE_FLAG_FORCE;
                (ucx.ucp_ep_close_nbx)(self.raw(), parameters)
            });
        }
    }
}

/// The protocols that are the default from UCX 1.16 have no atomics on an endpoint that promises to
/// survive its peer. Without that promise UCX still calls the handler for a closed connection.
fn error_mode(ucx: &Ucx) -> ucp_err_handling_mode_t {
    match release(ucx) < (1, 16) {
        true => UCP_ERR_HANDLING_MODE_PEER,
        false => UCP_ERR_HANDLING_MODE_NONE,
    }
}

unsafe extern "C" fn on_error(endpoint: *mut c_void, _raw: ucp_ep_h, status: ucs_status_t) {
    // SAFETY: `connect` passed the endpoint, which outlives its UCX worker.
    unsafe { &*endpoint.cast::<Endpoint>() }.fail(status);
}
