//! One context's transfers, and what of them is outstanding at each PE.

use std::collections::{BTreeMap, btree_map};
use std::ffi::{CString, c_char, c_void};
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::{mem, ptr};

use oxshmem_framework::transport::{self, Assigned, Worker, lock, pieces};
use oxshmem_framework::{Channel, Error, ExtensionId, Handle, Remote, Result, Span, SpanMut};
use ucx_sys::extension::{Call, Endpoints};

use crate::batch;
use crate::endpoint::Endpoint;
use crate::entry::Entry;
use crate::link::Counter;
use crate::message::{self, Content};
use crate::network::Fence;
use crate::operation::Operation;
use crate::transfer::{self, Local};
use crate::worker::UcxWorker;

/// The most unfinished operations for one PE. Beyond it a non-blocking call waits for room.
const WINDOW: usize = 256;

pub struct UcxChannel {
    worker: Assigned<UcxWorker>,
    /// Held throughout a quiet, which other threads could otherwise prolong for ever.
    outstanding: Mutex<Outstanding>,
    extension: Endpoints,
    /// What the extension has returned.
    error: OnceLock<CString>,
}

#[derive(Default)]
struct Outstanding {
    /// Only PEs that have been sent something since their last quiet. UCX points into the boxes.
    peers: BTreeMap<u32, Box<Peer>>,
    puts_since_quiet: usize,
    /// The last quiet followed a single put. The next put then asks for its answer at once, which
    /// saves the quiet a message.
    quiets_each_put: bool,
}

impl Outstanding {
    /// Says if a quiet is likely to come next.
    fn count_put(&mut self) -> bool {
        self.puts_since_quiet += 1;
        self.quiets_each_put && self.puts_since_quiet == 1
    }
}

struct Peer {
    endpoint: Arc<Endpoint>,
    unfinished: Counter,
    /// There are puts whose arrival `unfinished` does not wait for.
    needs_flush: bool,
    /// There are remote writes or atomics, which may complete before they are in memory.
    needs_read_back: bool,
}

impl UcxChannel {
    pub fn new(worker: Assigned<UcxWorker>) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            extension: Endpoints {
                channel: this.as_ptr().cast(),
                submit,
                puts_are_messages: worker.network.puts_are_messages,
            },
            worker,
            outstanding: Mutex::default(),
            error: OnceLock::new(),
        })
    }

    fn wait(&self, counter: &Counter) -> Result<()> {
        self.worker.wait(|| counter.is_zero())
    }

    /// Over TCP a PE reaches its own memory without a message. So do its atomics.
    fn own_memory<'a>(&self, target: Remote<'a>) -> Option<SpanMut<'a>> {
        let network = &self.worker.network;
        let start = ptr::with_exposed_provenance_mut(target.address().ok()? as usize);
        // SAFETY: the address is in its owner's process, which is this one.
        (network.puts_are_messages && target.pe() == network.base.job.pe)
            .then(|| unsafe { SpanMut::new(start, target.len()) })
    }

    fn peer<'a>(&self, outstanding: &'a mut Outstanding, pe: u32) -> Result<&'a mut Peer> {
        let peer = match outstanding.peers.entry(pe) {
            btree_map::Entry::Occupied(entry) => entry.into_mut(),
            btree_map::Entry::Vacant(entry) => entry.insert(Box::new(Peer {
                endpoint: self.worker.endpoint(pe)?,
                unfinished: Counter::default(),
                needs_flush: false,
                needs_read_back: false,
            })),
        };
        self.worker.network.base.check()?;
        if peer.endpoint.health.unfinished.get() >= WINDOW {
            let has_room = || peer.endpoint.health.unfinished.get() <= WINDOW / 2;
            self.worker.wait(has_room)?;
        }
        Ok(peer)
    }

    /// Has `issue` start operations that count in a counter, and either waits for it or leaves it to
    /// the next quiet. Either way the counter outlasts them.
    fn fetch(
        &self,
        pe: u32,
        wait: bool,
        issue: impl FnOnce(&Endpoint, &Counter) -> Result<()>,
    ) -> Result<()> {
        if wait {
            let own = Counter::default();
            issue(&*self.worker.endpoint(pe)?, &own)?;
            self.wait(&own)
        } else {
            let mut outstanding = lock(&self.outstanding);
            let peer = self.peer(&mut outstanding, pe)?;
            issue(&peer.endpoint, &peer.unfinished)
        }
    }

    fn read(&self, dest: SpanMut<'_>, source: Remote<'_>, wait: bool) -> Result<()> {
        if let Some(source) = self.own_memory(source) {
            dest.copy_from(source.read_only());
            return Ok(());
        }
        let local = Local::Dest(dest, transfer::place(&self.worker, dest.read_only()));
        self.fetch(source.pe(), wait, |endpoint, counter| {
            // SAFETY: `dest` stays valid until this call, or else the next quiet, has waited.
            unsafe { transfer::start(&self.worker, endpoint, local, source, counter) }
        })
    }

    fn add_to_batch(&self, pe: u32, entry: Entry<'_>, is_blocking: bool) -> Result<()> {
        let mut outstanding = lock(&self.outstanding);
        let is_alone = outstanding.count_put();
        let peer = self.peer(&mut outstanding, pe)?;
        let mut locked = self.worker.lock();
        let is_due = batch::add(&mut locked, &peer.endpoint, entry, is_blocking);
        peer.needs_flush = !(is_due && is_alone);
        if !peer.needs_flush {
            // SAFETY: the counter stays until a quiet has waited for it.
            unsafe { batch::confirm(&mut locked, &peer.endpoint, &peer.unfinished) };
        } else if is_due {
            batch::send(&mut locked, &peer.endpoint);
        }
        Ok(())
    }

    fn write(&self, dest: Remote<'_>, source: Span<'_>, wait: bool) -> Result<()> {
        if let Some(dest) = self.own_memory(dest) {
            dest.copy_from(source);
            return Ok(());
        }
        if self.worker.network.puts_are_messages && source.len() <= batch::LARGEST_ENTRY {
            let entry = Entry {
                address: dest.address()?,
                atomic: None,
                data: source,
            };
            return self.add_to_batch(dest.pe(), entry, wait);
        }
        let mut outstanding = lock(&self.outstanding);
        let is_alone = outstanding.count_put();
        let peer = self.peer(&mut outstanding, dest.pe())?;
        let (endpoint, own) = (&*peer.endpoint, Counter::default());
        let sent = |waits| if waits { &own } else { &peer.unfinished };
        if endpoint.network.puts_are_messages {
            let locked = self.worker.lock_for(endpoint);
            for range in pieces(source.len(), message::LARGEST_PUT) {
                let arrived = (is_alone && range.end == source.len()).then_some(&peer.unfinished);
                let address = dest.address()? + range.start as u64;
                let piece = Content::Put(address, source.part(range), sent(wait));
                // SAFETY: `source` and `own` stay valid until this call, or else the next quiet,
                // has waited. The peer's counter stays until that quiet.
                unsafe { message::send(&locked, endpoint, piece, arrived) };
            }
            peer.needs_flush = !is_alone;
        } else {
            let place = transfer::place(&self.worker, source);
            let (local, sent) = (Local::Source(source, place), sent(wait && place.is_some()));
            // SAFETY: as above.
            unsafe { transfer::start(&self.worker, endpoint, local, dest, sent) }?;
            (peer.needs_flush, peer.needs_read_back) = (true, true);
        }
        self.wait(&own)
    }

    /// Makes the peer's counter wait for its puts to arrive.
    fn flush(&self, peer: &mut Peer) {
        if !mem::take(&mut peer.needs_flush) {
            return;
        }
        let (mut locked, endpoint) = (self.worker.lock(), &*peer.endpoint);
        let flush = endpoint.network.ucx.ucp_ep_flush_nbx;
        // SAFETY: the counter is dropped only once it is zero, or the network has failed.
        unsafe {
            if endpoint.network.puts_are_messages {
                batch::confirm(&mut locked, endpoint, &peer.unfinished);
            } else {
                Operation::on(endpoint, Some(&peer.unfinished))
                    .start(|_, with| flush(endpoint.raw(), with));
            }
        }
    }

    /// Makes the peers' counters wait until the writes are in their memory. A flush says only
    /// that an adapter has them, and a later write can still get there first: with relaxed ordering
    /// on the PCIe bus, which UCX turns on for some processors, or through another adapter.
    fn read_back<'a>(&self, peers: impl Iterator<Item = &'a Peer>) -> Result<()> {
        let peers = Vec::from_iter(peers.filter(|peer| peer.needs_read_back));
        if peers.is_empty() {
            return Ok(());
        }
        // Some devices reorder what is in flight.
        peers.iter().try_for_each(|it| self.wait(&it.unfinished))?;
        let locked = self.worker.lock();
        for peer in &peers {
            // SAFETY: the counter is dropped only once it is zero, or the network has failed.
            unsafe { peer.endpoint.read_back(&locked, &peer.unfinished) }?;
        }
        // A read takes one lane, and only UCX knows the others. Its strong fence does nothing on an
        // idle worker, so it must come while the reads are outstanding.
        match self.worker.network.fence {
            Fence::Weak => self.worker.fence(&locked),
            Fence::Strong if peers.iter().any(|it| it.endpoint.spans_adapters) => {
                self.worker.fence(&locked)
            }
            Fence::Strong | Fence::Unusable => Ok(()),
        }
    }

    fn complete(&self, outstanding: &mut Outstanding, pes: RangeInclusive<u32>) -> Result<()> {
        let peers = &mut outstanding.peers;
        for (_, peer) in peers.range_mut(pes.clone()) {
            self.flush(peer);
        }
        self.read_back(peers.range(pes.clone()).map(|(_, peer)| &**peer))?;
        while let Some((&pe, peer)) = peers.range(pes.clone()).next() {
            self.wait(&peer.unfinished)?;
            peers.remove(&pe);
        }
        Ok(())
    }

    /// # Safety
    /// `call` is as its documentation says.
    unsafe fn atomic(&self, call: &Call<'_>) -> Result<()> {
        let pe = call.target.pe();
        if call.is_batched {
            let mut bytes = [0; 8];
            let operand = SpanMut::from(&mut bytes[..call.target.len()]);
            operand.store_word(call.amo.operand);
            let entry = Entry {
                address: call.target.address()?,
                atomic: Some(call.amo.kind),
                data: operand.read_only(),
            };
            return self.add_to_batch(pe, entry, true);
        }
        // SAFETY: the caller vouches for the result, and `fetch` for the counter.
        self.fetch(pe, call.wait, |endpoint, counter| unsafe {
            transfer::atomic(&self.worker, endpoint, call, counter)
        })?;
        if !self.worker.network.puts_are_messages {
            self.peer(&mut lock(&self.outstanding), pe)?.needs_read_back = true;
        }
        Ok(())
    }
}

unsafe extern "C" fn submit(channel: *const c_void, call: &Call<'_>) -> *const c_char {
    // SAFETY: the extension's holder keeps the channel alive.
    let channel = unsafe { &*channel.cast::<UcxChannel>() };
    // SAFETY: it vouches for the call too.
    let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { channel.atomic(call) }));
    let Err(error) = outcome.unwrap_or_else(|payload| Err(Error::panicked(&*payload))) else {
        return ptr::null();
    };
    let message = || CString::new(error.to_string()).unwrap_or_default();
    channel.error.get_or_init(message).as_ptr()
}

impl Channel for UcxChannel {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        self.write(dest, source, true)
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        self.read(dest, source, true)
    }

    unsafe fn put_nbi(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        self.write(dest, source, false)
    }

    unsafe fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        self.read(dest, source, false)
    }

    fn request(&self, pe: u32, message: &[u8]) -> Result<Vec<u8>> {
        transport::request(pe, message, |request, answer| {
            let (endpoint, answered) = (self.worker.endpoint(pe)?, Counter::default());
            let request = Content::Request(request, answer);
            // SAFETY: the wait ends only with the answer or a failure.
            unsafe { message::send(&self.worker.lock(), &endpoint, request, Some(&answered)) };
            self.wait(&answered)
        })
    }

    /// `ucp_worker_fence` alone would not do for remote writes. In UCX 1.13 it orders each lane but
    /// not the lanes of puts and atomics against each other; later it blocks the worker.
    fn fence(&self) -> Result<()> {
        if !self.worker.network.puts_are_messages {
            return self.quiet();
        }
        fence(Ordering::Release);
        // What follows a fence is usually a flag.
        self.worker.lock().streak = 0;
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        let mut outstanding = lock(&self.outstanding);
        let puts = mem::take(&mut outstanding.puts_since_quiet);
        if puts > 0 {
            outstanding.quiets_each_put = puts == 1;
        }
        self.complete(&mut outstanding, 0..=u32::MAX)
    }

    fn quiet_pe(&self, pe: u32) -> Result<()> {
        self.complete(&mut lock(&self.outstanding), pe..=pe)
    }

    fn progress(&self) -> Result<()> {
        self.worker.poll();
        self.worker.listener().map(Worker::poll);
        self.worker.network.base.check()
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.extension))
    }
}

impl Drop for UcxChannel {
    fn drop(&mut self) {
        // It has been quieted, unless a panic is unwinding. UCX must not outlive the counters.
        if self.quiet().is_err() {
            mem::forget(mem::take(&mut lock(&self.outstanding).peers));
        }
    }
}
