//! UCP workers: who drives one, and how a caller waits for it.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{mem, ptr, slice, thread};

use oxshmem_framework::Result;
use ucx_sys::*;

use crate::batch::{Entry, Outbox};
use crate::endpoint::Endpoint;
use crate::lease::Lease;
use crate::library::{Overhearing, checked, describe};
use crate::network::{Fence, Network};
use crate::operation::Tally;
use crate::staging::Staging;
use crate::{lock, message};

/// A program that polls this often in a row is likely to go on.
const POLLS_PER_LEASE: u32 = 16;
/// About a round trip over loopback. After it a waiter offers its core between polls.
const YIELD_AFTER: Duration = Duration::from_micros(20);
/// Only a safety net: whoever sees an event wakes the sleepers.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

#[derive(Default)]
struct State {
    endpoints: BTreeMap<u32, Arc<Endpoint>>,
    outbox: Outbox,
    /// The outbox may have something in it.
    is_holding: bool,
    /// How often the program's threads have polled.
    polls: u32,
}

pub struct Worker {
    pub network: Arc<Network>,
    raw: ucp_worker_h,
    descriptor: RawFd,
    /// Its lock guards every UCX call on this worker.
    state: Mutex<State>,
    /// Threads blocked on the lock. Pollers stand back for them.
    queued: AtomicU32,
    event: Condvar,
    sleepers: AtomicU32,
    /// A thread is inside a strong fence, and keeps the lock until peers have answered.
    is_fencing: AtomicBool,
    pub staging: Arc<Staging>,
    pub lease: Lease,
    /// The progress thread is waiting on the descriptor, and not for the lease to end.
    pub is_watched: AtomicBool,
    pub channels: AtomicU32,
}

// SAFETY: the worker is made in serialized mode, and used only under its lock.
unsafe impl Send for Worker {}
// SAFETY: as above.
unsafe impl Sync for Worker {}

pub struct Locked<'a> {
    worker: &'a Worker,
    state: MutexGuard<'a, State>,
    _log: Log<'a>,
}

/// Passes what UCX logs under the lock to the network.
struct Log<'a>(Overhearing, &'a Network);

impl Drop for Log<'_> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|line| self.1.note(line));
    }
}

impl Worker {
    fn new(network: &Arc<Network>) -> Result<Self> {
        let (ucx, lease) = (network.ucx, Lease::new()?);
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
            network: network.clone(),
            raw,
            descriptor: -1,
            state: Mutex::default(),
            queued: AtomicU32::new(0),
            event: Condvar::new(),
            sleepers: AtomicU32::new(0),
            is_fencing: AtomicBool::new(false),
            staging: Arc::default(),
            lease,
            is_watched: AtomicBool::new(false),
            channels: AtomicU32::new(0),
        };
        // SAFETY: no other thread has the worker yet.
        checked(ucx, || unsafe {
            (ucx.ucp_worker_get_efd)(raw, &mut worker.descriptor)
        })?;
        message::listen(&worker.lock())?;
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

    /// Readable once an armed worker has an event.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: UCX closes it with the worker.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }

    fn locked<'a>(&'a self, state: MutexGuard<'a, State>) -> Locked<'a> {
        Locked {
            worker: self,
            state,
            _log: Log(Overhearing::start(), &self.network),
        }
    }

    fn try_lock(&self) -> Option<Locked<'_>> {
        Some(self.locked(self.state.try_lock().ok()?))
    }

    pub fn lock(&self) -> Locked<'_> {
        self.try_lock().unwrap_or_else(|| {
            self.queued.fetch_add(1, Relaxed);
            let state = lock(&self.state);
            self.queued.fetch_sub(1, Relaxed);
            self.locked(state)
        })
    }

    /// Locks it for an operation that joins no batch.
    pub fn lock_for(&self, endpoint: &Endpoint) -> Locked<'_> {
        let mut locked = self.lock();
        locked.release(endpoint);
        locked
    }

    /// For the progress thread, which peers' fences may be waiting for on another worker.
    pub fn lock_unless_fencing(&self) -> Option<Locked<'_>> {
        if self.network.fence != Fence::Strong {
            return Some(self.lock());
        }
        self.queued.fetch_add(1, Relaxed);
        let mut locked = self.try_lock();
        while locked.is_none() && !self.is_fencing.load(Relaxed) {
            thread::yield_now();
            locked = self.try_lock();
        }
        self.queued.fetch_sub(1, Relaxed);
        locked
    }

    /// The connection to `pe`, made now if this is its first use.
    pub fn endpoint(&self, pe: u32, listener: &Self) -> Result<Arc<Endpoint>> {
        self.network.check()?;
        let known = self.lock().state.endpoints.get(&pe).cloned();
        let endpoint = known.map_or_else(|| self.connect(pe), Ok)?;
        // UCX requeues what is sent during its handshake. Waiting keeps the order beyond doubt.
        if !endpoint.is_established.load(Relaxed) {
            self.wait(listener, || endpoint.probes.is_settled())?;
            endpoint.is_established.store(true, Relaxed);
        }
        Ok(endpoint)
    }

    #[cold]
    fn connect(&self, pe: u32) -> Result<Arc<Endpoint>> {
        let card = self.network.card_of(pe)?;
        let mut locked = self.lock();
        if let Some(endpoint) = locked.state.endpoints.get(&pe) {
            return Ok(endpoint.clone());
        }
        let endpoint = Endpoint::connect(&locked, pe, card).inspect(|endpoint| {
            locked.state.endpoints.insert(pe, endpoint.clone());
        });
        drop(locked);
        // The connection may have brought a device into use that is not armed yet.
        self.network.ring();
        endpoint.map_err(|error| {
            self.network.fail(pe, &error);
            self.network.check().err().unwrap_or(error)
        })
    }

    /// Drives the worker for a moment, unless another thread is at it. Says if anything happened.
    #[inline]
    pub fn poll(&self) -> bool {
        let is_wanted = self.queued.load(Relaxed) != 0;
        let Some(mut locked) = (!is_wanted).then(|| self.try_lock()).flatten() else {
            return false;
        };
        locked.count_poll();
        locked.progress()
    }

    /// Drives this worker, and the one that peers talk to, until `done`.
    #[inline]
    pub fn wait(&self, listener: &Self, done: impl Fn() -> bool) -> Result<()> {
        let mut idle_since = None;
        while !done() {
            // A thread that was driving the worker may still be writing to the caller's buffers.
            self.network.check().inspect_err(|_| drop(self.lock()))?;
            if self.poll() || (!ptr::eq(self, listener) && listener.poll()) {
                idle_since = None;
                continue;
            }
            let now = Instant::now();
            let idle = now - *idle_since.get_or_insert(now);
            if idle >= self.network.params.spin {
                self.sleep(&done);
            } else if idle >= YIELD_AFTER {
                thread::yield_now();
            }
        }
        Ok(())
    }

    /// Leaves the worker to the progress thread until it has seen an event.
    #[cold]
    fn sleep(&self, done: &dyn Fn() -> bool) {
        let locked = self.lock();
        if done() {
            return;
        }
        self.sleepers.fetch_add(1, SeqCst);
        self.lease.give_up();
        if !self.is_watched.load(SeqCst) {
            self.network.ring();
        }
        let woken = self.event.wait_timeout(locked.state, LONGEST_SLEEP);
        self.sleepers.fetch_sub(1, SeqCst);
        drop(woken);
    }
}

impl Locked<'_> {
    pub fn raw(&self) -> ucp_worker_h {
        self.worker.raw
    }

    pub fn network(&self) -> &Arc<Network> {
        &self.worker.network
    }

    /// Says if the lease has been renewed.
    fn count_poll(&mut self) -> bool {
        let worker = self.worker;
        self.state.polls = self.state.polls.wrapping_add(1);
        let renewed = self.state.polls.is_multiple_of(POLLS_PER_LEASE) && worker.lease.renew();
        // The kernel would wake the thread for every packet, only to find it taken.
        if renewed && worker.is_watched.load(SeqCst) {
            worker.network.ring();
        }
        renewed
    }

    /// Adds to the endpoint's batch. Says if the caller must [`release`](Self::release) it now.
    pub fn hold(&mut self, endpoint: &Arc<Endpoint>, entry: Entry<'_>, is_blocking: bool) -> bool {
        if self.state.outbox.add(endpoint, entry, is_blocking) {
            return true;
        }
        let was_holding = mem::replace(&mut self.state.is_holding, true);
        if self.count_poll() {
            // The lease keeps the thread away, so its work falls to this caller.
            self.progress();
        } else if !was_holding && self.worker.is_watched.load(SeqCst) {
            self.network().ring();
        }
        false
    }

    /// Sends what is held for the endpoint, which must not be overtaken.
    pub fn release(&mut self, endpoint: &Endpoint) {
        if let Some(batch) = self.state.outbox.take(endpoint.pe) {
            // SAFETY: there is no tally.
            unsafe { message::batch(self, endpoint, batch, None) };
        }
    }

    /// The same, and `arrived` settles once all that was sent to the endpoint has been handled.
    ///
    /// # Safety
    /// As for [`message::batch`].
    pub unsafe fn confirm(&mut self, endpoint: &Endpoint, arrived: &Tally) {
        let batch = self.state.outbox.take(endpoint.pe).unwrap_or_default();
        // SAFETY: as the caller promises.
        unsafe { message::batch(self, endpoint, batch, Some(arrived)) };
    }

    pub fn end_streak(&mut self) {
        self.state.outbox.streak = 0;
    }

    /// Sends what is held and handles events. Says if there were any.
    #[inline]
    pub fn progress(&mut self) -> bool {
        self.end_streak();
        if mem::take(&mut self.state.is_holding) {
            while let Some((endpoint, batch)) = self.state.outbox.take_any() {
                // SAFETY: there is no tally.
                unsafe { message::batch(self, &endpoint, batch, None) };
            }
        }
        let network = self.network();
        // SAFETY: the worker is locked, and without a failure all buffers lent to it are valid.
        let happened =
            !network.has_failed() && unsafe { (network.ucx.ucp_worker_progress)(self.raw()) } != 0;
        if happened {
            network.traffic.0.fetch_add(1, Relaxed);
            if self.worker.sleepers.load(Relaxed) != 0 {
                self.worker.event.notify_all();
            }
        }
        happened
    }

    pub fn fence(&self) -> Result<()> {
        let (worker, ucx) = (self.worker, self.network().ucx);
        worker.network.check()?;
        worker.is_fencing.store(true, Relaxed);
        // SAFETY: the worker is locked, and without a failure all buffers lent to it are valid.
        let status = unsafe { (ucx.ucp_worker_fence)(self.raw()) };
        worker.is_fencing.store(false, Relaxed);
        // It may have completed what they wait for.
        if worker.sleepers.load(Relaxed) != 0 {
            worker.event.notify_all();
        }
        if status != UCS_OK {
            // UCX may still point into the callers' buffers, so this must stop every worker.
            let cause = format_args!("UCX's fence failed: {}", describe(ucx, status));
            worker.network.stop(cause);
        }
        worker.network.check()
    }

    /// Says if the descriptor will report the next event. If not, one has come already.
    pub fn arm(&self) -> bool {
        // SAFETY: the worker is locked.
        unsafe { (self.network().ucx.ucp_worker_arm)(self.raw()) != UCS_ERR_BUSY }
    }

    pub fn examine_endpoints(&self) {
        self.state
            .endpoints
            .values()
            .for_each(|it| it.examine(self));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let mut locked = self.lock();
        if self.network.has_failed() {
            // Abandoned operations still point into these, and the job is ending.
            mem::forget((mem::take(&mut *locked.state), self.network.clone()));
            return;
        }
        let closing = Tally::default();
        for endpoint in locked.state.endpoints.values() {
            // SAFETY: this is the last use, and the loop below waits for the tally.
            unsafe { endpoint.close(&locked, &closing) };
        }
        while !closing.is_settled() {
            locked.progress();
        }
        // SAFETY: no other thread has the worker any more.
        unsafe { (self.network.ucx.ucp_worker_destroy)(self.raw) };
    }
}

/// A PE's workers. They outlast contexts, so that making a context makes no connection.
#[derive(Default)]
pub struct Pool(Mutex<Vec<Arc<Worker>>>);

impl Pool {
    pub fn workers(&self) -> Vec<Arc<Worker>> {
        lock(&self.0).clone()
    }

    /// The worker whose address is published.
    pub fn listener(&self, network: &Arc<Network>) -> Result<Arc<Worker>> {
        let mut workers = lock(&self.0);
        if workers.is_empty() {
            workers.push(Arc::new(Worker::new(network)?));
        }
        Ok(workers[0].clone())
    }

    /// The worker for a new channel, with that channel counted.
    pub fn assign(&self, network: &Arc<Network>) -> Result<Arc<Worker>> {
        // A single thread gains nothing from a second worker, and would have to poll both.
        let most = match network.job.threads {
            true => network.params.workers.get() as usize,
            false => 1,
        };
        let mut workers = lock(&self.0);
        let load = |worker: &Worker| worker.channels.load(Relaxed);
        let worker = match workers.iter().min_by_key(|worker| load(worker)) {
            Some(worker) if load(worker) == 0 || workers.len() >= most => worker.clone(),
            _ => {
                let worker = Arc::new(Worker::new(network)?);
                workers.push(worker.clone());
                network.ring();
                worker
            }
        };
        worker.channels.fetch_add(1, Relaxed);
        network.open_channels.fetch_add(1, SeqCst);
        Ok(worker)
    }

    pub fn release(worker: &Worker) {
        worker.channels.fetch_sub(1, Relaxed);
        worker.network.open_channels.fetch_sub(1, SeqCst);
    }
}
