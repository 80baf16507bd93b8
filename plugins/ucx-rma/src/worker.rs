//! A UCP worker and its endpoints.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::{mem, ptr, slice};

use oxshmem_framework::Result;
use oxshmem_framework::transport::{self, BounceBuffers, Driver, Timeout, Turn, Worker, lock};
use ucx_sys::*;

use crate::batch::{self, Batches};
use crate::endpoint::Endpoint;
use crate::link::{Counter, Link};
use crate::log::{checked, describe};
use crate::message;
use crate::network::{Fence, Network};

/// The pieces of a transfer over TCP, which may be slow, or through a bounce buffer.
pub const PIECE_COPIED: usize = 256 << 10;
/// The sizes and numbers of a worker's bounce buffers.
const BUFFERS: [(usize, usize); 3] = [(4 << 10, 1024), (32 << 10, 128), (PIECE_COPIED, 16)];

/// Every UCX call on a worker is made under this.
type Locked<'a> = transport::Locked<'a, UcxWorker>;

pub struct UcxWorker {
    driver: Driver<Batches>,
    pub network: Arc<Network>,
    pub raw: ucp_worker_h,
    descriptor: RawFd,
    /// The worker whose address is published, unless it is this one.
    listener: Option<Arc<Self>>,
    /// Locked after the worker. Whatever has an unquieted operation on one holds a clone of it.
    endpoints: Mutex<BTreeMap<u32, Arc<Endpoint>>>,
    pub buffers: Arc<Mutex<BounceBuffers>>,
    fence_timeout: Timeout,
}

// SAFETY: the worker is made in serialized mode, and used only under its lock.
unsafe impl Send for UcxWorker {}
// SAFETY: as above.
unsafe impl Sync for UcxWorker {}

impl UcxWorker {
    pub fn new(network: &Arc<Network>, listener: Option<Arc<Self>>) -> Result<Self> {
        let (ucx, driver) = (network.ucx, Driver::new(&network.base, Batches::default())?);
        let buffers = match network.puts_are_messages {
            true => BounceBuffers::new(&[])?,
            false => BounceBuffers::new(&BUFFERS)?,
        };
        let params = ucp_worker_params_t {
            field_mask: UCP_WORKER_PARAM_FIELD_THREAD_MODE.into(),
            thread_mode: UCS_THREAD_MODE_SERIALIZED,
            ..Default::default()
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the context is alive, and the mask names the field that is set.
        checked(ucx, || unsafe {
            (ucx.ucp_worker_create)(network.context.raw, &params, &mut raw)
        })
        .map_err(|error| error.context("cannot create a UCX worker"))?;
        let mut worker = Self {
            driver,
            network: network.clone(),
            raw,
            descriptor: -1,
            listener,
            endpoints: Mutex::default(),
            buffers: Arc::new(Mutex::new(buffers)),
            fence_timeout: network.timeout(),
        };
        // SAFETY: no other thread has the worker yet.
        checked(ucx, || unsafe {
            (ucx.ucp_worker_get_efd)(raw, &mut worker.descriptor)
        })?;
        // SAFETY: as above.
        unsafe { message::listen(network, raw) }?;
        Ok(worker)
    }

    /// The address of its network devices. UCX's shared memory would only duplicate spml `shm`.
    pub fn address(&self) -> Result<Vec<u8>> {
        let (ucx, _locked) = (self.network.ucx, self.lock());
        let mut attributes = ucp_worker_attr_t {
            field_mask: (UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS)
                .into(),
            address_flags: UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
            ..Default::default()
        };
        // SAFETY: the worker is locked, and the address is copied before it is released.
        unsafe {
            checked(ucx, || (ucx.ucp_worker_query)(self.raw, &mut attributes))?;
            let (start, len) = (attributes.address, attributes.address_length);
            let address = slice::from_raw_parts(start.cast::<u8>(), len).to_vec();
            (ucx.ucp_worker_release_address)(self.raw, start);
            Ok(address)
        }
    }

    /// Locks it for an operation that joins no batch.
    pub fn lock_for(&self, endpoint: &Endpoint) -> Locked<'_> {
        let mut locked = self.lock();
        batch::send(&mut locked, endpoint);
        locked
    }

    /// The connection to `pe`, made now if this is its first use.
    pub fn endpoint(&self, pe: u32) -> Result<Arc<Endpoint>> {
        self.network.base.check()?;
        let known = lock(&self.endpoints).get(&pe).cloned();
        let endpoint = known.map_or_else(|| self.connect(pe), Ok)?;
        // UCX requeues what is sent during its handshake. Waiting keeps the order beyond doubt.
        if !endpoint.health.is_established.load(Relaxed) {
            self.wait(|| endpoint.health.probes.is_zero())?;
            endpoint.health.is_established.store(true, Relaxed);
        }
        if endpoint.has_stale_keys.load(Relaxed) {
            let locked = self.lock();
            if Arc::strong_count(&endpoint) == 2 {
                // SAFETY: only the map and this call have it, so all has been quieted.
                unsafe { endpoint.drop_keys(&locked) };
            }
        }
        Ok(endpoint)
    }

    #[cold]
    fn connect(&self, pe: u32) -> Result<Arc<Endpoint>> {
        let (base, peer) = (&self.network.base, self.network.peer_info(pe)?);
        let (locked, mut endpoints) = (self.lock(), lock(&self.endpoints));
        if let Some(endpoint) = endpoints.get(&pe) {
            return Ok(endpoint.clone());
        }
        let link = Link {
            network: self.network.clone(),
            pe,
            buffers: self.buffers.clone(),
            raw: Default::default(),
            health: Default::default(),
        };
        // SAFETY: the map keeps it until the worker is destroyed.
        let endpoint = unsafe { Endpoint::connect(&locked, self.raw, link, peer) };
        endpoints.extend(endpoint.iter().map(|it| (pe, it.clone())));
        drop((endpoints, locked));
        // The connection may have brought a device into use that is not armed yet.
        base.wake();
        endpoint.map_err(|error| {
            base.lose(pe, &error);
            base.check().err().unwrap_or(error)
        })
    }

    /// A region is gone, and so are the peers' that belong with it, under numbers that only they
    /// know. So all keys are dropped, now or when they are next idle, and unpacked again on use.
    pub fn expire_keys(&self) {
        let locked = self.lock();
        for endpoint in lock(&self.endpoints).values() {
            match Arc::strong_count(endpoint) {
                // SAFETY: only the map has it, so all has been quieted.
                1 => unsafe { endpoint.drop_keys(&locked) },
                _ => endpoint.has_stale_keys.store(true, Relaxed),
            }
        }
    }

    pub fn fence(&self, locked: &Locked<'_>) -> Result<()> {
        let (network, ucx) = (&self.network, self.network.ucx);
        network.base.check()?;
        self.fence_timeout.reset();
        // SAFETY: the worker is locked, and without a failure all buffers lent to it are valid.
        let fence = || unsafe { (ucx.ucp_worker_fence)(self.raw) };
        let status = locked.block(|| network.logged(fence));
        if status != UCS_OK {
            // UCX may still point into the callers' buffers, so this must stop every worker.
            let cause = describe(ucx, status);
            network.base.fail(format!("UCX's fence failed: {cause}"));
        }
        network.base.check()
    }

    /// Looks for peers that have gone silent. The progress thread calls it once in each period.
    pub fn check_peers(&self) {
        let (locked, endpoints) = (self.lock_unless_blocked(), lock(&self.endpoints));
        // A strong fence has no time-out of its own, and no probe can be sent while it lasts.
        if let Some(locked) = locked {
            endpoints.values().for_each(|it| it.check(&locked));
        } else if endpoints.values().filter(|it| it.take_life()).count() > 0 {
            self.fence_timeout.reset();
        } else if let Err(error) = self.fence_timeout.spend(self.network.check_period()) {
            let error = error.context("UCX's fence does not end");
            match endpoints
                .values()
                .find(|it| !it.health.unfinished.is_zero())
            {
                Some(endpoint) => self.network.base.lose(endpoint.pe, error),
                None => self.network.base.fail(error),
            }
        }
    }
}

impl Worker for UcxWorker {
    type State = Batches;

    fn driver(&self) -> &Driver<Batches> {
        &self.driver
    }

    #[inline]
    fn progress(locked: &mut Locked<'_>) -> Result<bool> {
        batch::send_all(locked);
        let (network, raw) = (&locked.worker.network, locked.worker.raw);
        // SAFETY: the worker is locked, and without a failure all buffers lent to it are valid.
        let drive = || unsafe { (network.ucx.ucp_worker_progress)(raw) } != 0;
        let happened = !network.base.has_failed() && network.logged(drive);
        if happened {
            network.traffic.0.fetch_add(1, Relaxed);
        }
        Ok(happened)
    }

    fn arm(locked: &mut Locked<'_>, turn: &mut Turn) -> Result<bool> {
        let (network, worker) = (&locked.worker.network, locked.worker);
        // SAFETY: the worker is locked, and UCX closes the descriptor only with it.
        unsafe {
            turn.watch(BorrowedFd::borrow_raw(worker.descriptor));
            Ok(network.logged(|| (network.ucx.ucp_worker_arm)(worker.raw)) != UCS_ERR_BUSY)
        }
    }

    fn may_block(&self) -> bool {
        self.network.fence == Fence::Strong
    }

    fn listener(&self) -> Option<&Self> {
        self.listener.as_deref()
    }
}

impl Drop for UcxWorker {
    fn drop(&mut self) {
        let (network, mut locked, closing) = (&self.network, self.lock(), Counter::default());
        let endpoints = mem::take(&mut *lock(&self.endpoints));
        for endpoint in endpoints.values().filter(|_| !network.base.has_failed()) {
            // SAFETY: this is the last use, and the loop below waits for the counter.
            unsafe { endpoint.close(&locked, &closing) };
        }
        while !closing.is_zero() && !network.base.has_failed() {
            locked.progress();
        }
        if network.base.has_failed() {
            // Abandoned operations still point into these, and the job is ending.
            return mem::forget((endpoints, network.clone()));
        }
        // SAFETY: no other thread has the worker any more.
        network.logged(|| unsafe { (network.ucx.ucp_worker_destroy)(self.raw) });
    }
}
