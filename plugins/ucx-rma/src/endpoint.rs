//! One worker's connection to one PE, its unpacked keys, and the watch on its health.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex};

use oxshmem_framework::Result;
use oxshmem_framework::transport::{Locked, Timeout, Worker, lock};
use ucx_sys::*;

use crate::context::READ_BACK_REGION;
use crate::library::release;
use crate::link::{Counter, Link};
use crate::log::checked;
use crate::message::{self, Content::Batch};
use crate::network::PeerInfo;
use crate::operation::Operation;

pub struct Endpoint {
    link: Link,
    /// By region; null until first use.
    keys: Mutex<BTreeMap<u32, AtomicPtr<ucp_rkey>>>,
    /// Some of them may be of regions that are gone.
    pub has_stale_keys: AtomicBool,
    /// As the peer published it.
    read_back: Option<(u64, Vec<u8>)>,
    /// Its lanes may lead through more than one adapter, here or there.
    pub spans_adapters: bool,
    timeout: Timeout,
}

impl Deref for Endpoint {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.link
    }
}

impl Endpoint {
    /// Starts to connect `link`, and sends the first probe.
    ///
    /// # Safety
    /// `raw` is the worker's handle, and the worker keeps the endpoint for as long as UCX may call back.
    pub unsafe fn connect(
        worker: &Locked<impl Worker>,
        raw: ucp_worker_h,
        link: Link,
        peer: PeerInfo,
    ) -> Result<Arc<Self>> {
        let network = link.network.clone();
        let endpoint = Arc::new(Self {
            link,
            keys: Mutex::default(),
            has_stale_keys: AtomicBool::new(false),
            read_back: peer.read_back,
            spans_adapters: peer.has_several_adapters
                || network.context.devices.has_several_adapters(),
            timeout: network.timeout(),
        });
        let params = ucp_ep_params_t {
            field_mask: u64::from(
                UCP_EP_PARAM_FIELD_REMOTE_ADDRESS
                    | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE
                    | UCP_EP_PARAM_FIELD_ERR_HANDLER,
            ),
            address: peer.address.as_ptr().cast(),
            err_mode: error_mode(network.ucx),
            err_handler: ucp_err_handler_t {
                cb: Some(on_error),
                arg: Arc::as_ptr(&endpoint).cast_mut().cast(),
            },
            ..Default::default()
        };
        // SAFETY: the worker is locked, and as the caller promises.
        checked(network.ucx, || unsafe {
            (network.ucx.ucp_ep_create)(raw, &params, endpoint.raw.as_ptr())
        })?;
        endpoint.probe(worker);
        Ok(endpoint)
    }

    pub fn key(
        &self,
        _worker: &Locked<impl Worker>,
        region: u32,
        packed: &[u8],
    ) -> Result<ucp_rkey_h> {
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

    /// # Safety
    /// Every operation that has used a key is complete and flushed.
    pub unsafe fn drop_keys(&self, _worker: &Locked<impl Worker>) {
        self.has_stale_keys.store(false, Relaxed);
        let keys = mem::take(&mut *lock(&self.keys)).into_values();
        for key in keys.map(AtomicPtr::into_inner).filter(|it| !it.is_null()) {
            // SAFETY: the worker is locked, and as the caller promises.
            unsafe { (self.network.ucx.ucp_rkey_destroy)(key) };
        }
    }

    /// Reads a word of the peer. An adapter acknowledges a write before it is in memory, but lets no
    /// read pass it.
    ///
    /// # Safety
    /// The counter stays valid until it is zero, or the network has failed.
    pub unsafe fn read_back(&self, worker: &Locked<impl Worker>, counter: &Counter) -> Result<()> {
        let Some((address, packed)) = &self.read_back else {
            return Ok(());
        };
        let key = self.key(worker, READ_BACK_REGION, packed)?;
        // SAFETY: the worker is locked, and the word lands in the operation.
        unsafe {
            Operation::on(self, Some(counter)).start(|operation, with| {
                let word = (&raw mut (*operation).words[1]).cast();
                (self.network.ucx.ucp_get_nbx)(self.raw(), word, 8, *address, key, with)
            });
        }
        Ok(())
    }

    /// Shows the peer that this PE is alive.
    pub fn send_heartbeat(&self, worker: &Locked<impl Worker>) {
        // SAFETY: there is no counter.
        unsafe { message::send(worker, self, Batch(vec![]), None) };
    }

    fn probe(&self, worker: &Locked<impl Worker>) {
        // SAFETY: the counter lives as long as the worker.
        unsafe { message::send(worker, self, Batch(vec![]), Some(&self.health.probes)) };
        self.health.was_used.store(false, Relaxed);
    }

    /// Says whether it has advanced since the last check.
    pub fn take_life(&self) -> bool {
        let has_advanced = self.health.has_advanced.swap(false, Relaxed);
        if has_advanced {
            self.timeout.reset();
        }
        has_advanced
    }

    /// TCP retransmits for a quarter of an hour before it gives up on a silent host, and never
    /// gives up on a frozen process.
    pub fn check(&self, worker: &Locked<impl Worker>) {
        let has_advanced = self.take_life();
        if !self.health.probes.is_zero() {
            if has_advanced || self.network.liveness.was_heard(self.pe) {
                self.timeout.reset();
                // The peer's own probe may be queued behind the bytes that we are reading.
                self.send_heartbeat(worker);
            } else if let Err(error) = self.timeout.spend(self.network.check_period()) {
                self.network.base.lose(self.pe, error);
            }
        } else if self.health.was_used.load(Relaxed) || !self.health.unfinished.is_zero() {
            self.timeout.reset();
            self.probe(worker);
        }
    }

    /// Closes without a word to the peer, which may be gone. Everything has been quieted.
    ///
    /// # Safety
    /// The endpoint is not used again, and `closing` outlasts the closure.
    pub unsafe fn close(&self, worker: &Locked<impl Worker>, closing: &Counter) {
        let ucx = self.network.ucx;
        // SAFETY: the worker is locked, and no operation uses the keys.
        unsafe {
            self.drop_keys(worker);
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
