//! One context's transfers, and what of them is outstanding at each PE.

use std::collections::{BTreeMap, btree_map};
use std::ffi::{CString, c_char, c_void};
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::{mem, ptr, slice};

use oxshmem_framework::{Amo, Channel, Error, ExtensionId, Handle, Remote, Result, Span, SpanMut};
use ucx_sys::extension::{Endpoints, Fetch, Slot};

use crate::batch::{self, Entry};
use crate::endpoint::Endpoint;
use crate::network::Fence;
use crate::operation::{Operation, Tally};
use crate::transfer::{Local, Transfer};
use crate::worker::{Pool, Worker};
use crate::{lock, message};

/// The most unfinished operations for one PE. Beyond it a non-blocking call waits for room.
const WINDOW: usize = 256;

pub struct UcxChannel {
    worker: Arc<Worker>,
    listener: Arc<Worker>,
    /// Held throughout a quiet, which other threads could otherwise prolong for ever.
    outstanding: Mutex<Outstanding>,
    extension: Endpoints,
    /// What the extension has returned.
    error: OnceLock<CString>,
}

#[derive(Default)]
struct Outstanding {
    /// Only PEs that have been sent something since their last quiet. UCX points into the boxes.
    links: BTreeMap<u32, Box<Link>>,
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

struct Link {
    endpoint: Arc<Endpoint>,
    unfinished: Tally,
    /// There are puts whose arrival `unfinished` does not wait for.
    needs_flush: bool,
    /// There are remote writes or atomics, which may complete before they are in memory.
    needs_read_back: bool,
}

impl UcxChannel {
    pub fn new(worker: Arc<Worker>, listener: Arc<Worker>) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            extension: Endpoints {
                channel: this.as_ptr().cast(),
                submit,
                post: worker.network.puts_are_messages.then_some(post),
            },
            worker,
            listener,
            outstanding: Mutex::default(),
            error: OnceLock::new(),
        })
    }

    fn wait(&self, tally: &Tally) -> Result<()> {
        self.worker.wait(&self.listener, || tally.is_settled())
    }

    /// Over TCP a PE reaches its own memory without a message. So do its atomics.
    fn own_memory<'a>(&self, target: Remote<'a>) -> Option<SpanMut<'a>> {
        let network = &self.worker.network;
        let start = ptr::with_exposed_provenance_mut(target.address() as usize);
        // SAFETY: the address is in its owner's process, which is this one.
        (network.puts_are_messages && target.pe() == network.job.pe)
            .then(|| unsafe { SpanMut::new(start, target.len()) })
    }

    fn link<'a>(&self, outstanding: &'a mut Outstanding, pe: u32) -> Result<&'a mut Link> {
        let link = match outstanding.links.entry(pe) {
            btree_map::Entry::Occupied(entry) => entry.into_mut(),
            btree_map::Entry::Vacant(entry) => entry.insert(Box::new(Link {
                endpoint: self.worker.endpoint(pe, &self.listener)?,
                unfinished: Tally::default(),
                needs_flush: false,
                needs_read_back: false,
            })),
        };
        self.worker.network.check()?;
        if link.endpoint.unfinished.get() >= WINDOW {
            let has_room = || link.endpoint.unfinished.get() <= WINDOW / 2;
            self.worker.wait(&self.listener, has_room)?;
        }
        Ok(link)
    }

    /// Has `issue` start operations that count in a tally, and either waits for it or leaves it to
    /// the next quiet. Either way the tally outlasts them.
    fn fetch(
        &self,
        pe: u32,
        wait: bool,
        issue: impl FnOnce(&Endpoint, &Tally) -> Result<()>,
    ) -> Result<()> {
        if wait {
            let own = Tally::default();
            issue(&*self.worker.endpoint(pe, &self.listener)?, &own)?;
            self.wait(&own)
        } else {
            let mut outstanding = lock(&self.outstanding);
            let link = self.link(&mut outstanding, pe)?;
            issue(&link.endpoint, &link.unfinished)
        }
    }

    fn read(&self, dest: SpanMut<'_>, source: Remote<'_>, wait: bool) -> Result<()> {
        if let Some(source) = self.own_memory(source) {
            dest.copy_from(source.read_only());
            return Ok(());
        }
        let transfer = Transfer::new(&self.worker, Local::Dest(dest), source);
        self.fetch(source.pe(), wait, |endpoint, tally| {
            // SAFETY: `dest` stays valid until this call, or else the next quiet, has waited.
            unsafe { transfer.start(&self.listener, endpoint, tally) }
        })
    }

    fn add_to_batch(&self, pe: u32, entry: Entry<'_>, is_blocking: bool) -> Result<()> {
        let mut outstanding = lock(&self.outstanding);
        let is_alone = outstanding.count_put();
        let link = self.link(&mut outstanding, pe)?;
        let mut locked = self.worker.lock();
        let is_due = locked.hold(&link.endpoint, entry, is_blocking);
        link.needs_flush = !(is_due && is_alone);
        if !link.needs_flush {
            // SAFETY: the link stays until a quiet has waited for its tally.
            unsafe { locked.confirm(&link.endpoint, &link.unfinished) };
        } else if is_due {
            locked.release(&link.endpoint);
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
                address: dest.address(),
                atomic: None,
                data: source,
            };
            return self.add_to_batch(dest.pe(), entry, wait);
        }
        let mut outstanding = lock(&self.outstanding);
        let is_alone = outstanding.count_put();
        let link = self.link(&mut outstanding, dest.pe())?;
        let (endpoint, own) = (&*link.endpoint, Tally::default());
        let sent = |waits| if waits { &own } else { &link.unfinished };
        if endpoint.network.puts_are_messages {
            let locked = self.worker.lock_for(endpoint);
            for offset in (0..source.len()).step_by(message::LARGEST_PUT) {
                let end = source.len().min(offset + message::LARGEST_PUT);
                let piece = (dest.address() + offset as u64, source.part(offset..end));
                let arrived = (is_alone && end == source.len()).then_some(&link.unfinished);
                // SAFETY: `source` and `own` stay valid until this call, or else the next quiet,
                // has waited. The link stays until that quiet.
                unsafe { message::put(&locked, endpoint, piece, sent(wait), arrived) };
            }
            link.needs_flush = !is_alone;
        } else {
            let transfer = Transfer::new(&self.worker, Local::Source(source), dest);
            let sent = sent(wait && !transfer.is_staged);
            // SAFETY: as above.
            unsafe { transfer.start(&self.listener, endpoint, sent) }?;
            (link.needs_flush, link.needs_read_back) = (true, true);
        }
        self.wait(&own)
    }

    /// Makes the link's tally wait for its puts to arrive.
    fn flush(&self, link: &mut Link) {
        if !mem::take(&mut link.needs_flush) {
            return;
        }
        let (mut locked, endpoint) = (self.worker.lock(), &*link.endpoint);
        let flush = endpoint.network.ucx.ucp_ep_flush_nbx;
        // SAFETY: a link is dropped only once its tally is settled, or the network has failed.
        unsafe {
            if endpoint.network.puts_are_messages {
                locked.confirm(endpoint, &link.unfinished);
            } else {
                Operation::on(endpoint, Some(&link.unfinished))
                    .start(|_, with| flush(endpoint.raw(), with));
            }
        }
    }

    /// Makes the links' tallies wait until their writes are in the peers' memory. A flush says only
    /// that an adapter has them, and a later write can still get there first: with relaxed ordering
    /// on the PCIe bus, which UCX turns on for some processors, or through another adapter.
    fn read_back<'a>(&self, links: impl Iterator<Item = &'a Link>) -> Result<()> {
        let links = Vec::from_iter(links.filter(|link| link.needs_read_back));
        if links.is_empty() {
            return Ok(());
        }
        // Some devices reorder what is in flight.
        links.iter().try_for_each(|it| self.wait(&it.unfinished))?;
        let locked = self.worker.lock();
        for link in &links {
            // SAFETY: a link is dropped only once its tally is settled, or the network has failed.
            unsafe { link.endpoint.read_back(&locked, &link.unfinished) }?;
        }
        // A read takes one lane, and only UCX knows the others. Its strong fence does nothing on an
        // idle worker, so it must come while the reads are outstanding.
        match self.worker.network.fence {
            Fence::Weak => locked.fence(),
            Fence::Strong if links.iter().any(|it| it.endpoint.spans_adapters) => locked.fence(),
            Fence::Strong | Fence::Unusable => Ok(()),
        }
    }

    fn complete(&self, outstanding: &mut Outstanding, pes: RangeInclusive<u32>) -> Result<()> {
        let links = &mut outstanding.links;
        for (_, link) in links.range_mut(pes.clone()) {
            self.flush(link);
        }
        self.read_back(links.range(pes.clone()).map(|(_, link)| &**link))?;
        while let Some((&pe, link)) = links.range(pes.clone()).next() {
            self.wait(&link.unfinished)?;
            links.remove(&pe);
        }
        Ok(())
    }

    /// # Safety
    /// `fetch` is as its documentation says.
    unsafe fn submit(&self, fetch: &Fetch) -> Result<()> {
        self.fetch(fetch.pe, fetch.wait, |endpoint, tally| {
            let locked = self.worker.lock_for(endpoint);
            // SAFETY: the caller vouches for the key, the result and `start`.
            unsafe {
                let packed = slice::from_raw_parts(fetch.key, fetch.key_len);
                let key = endpoint.key(&locked, fetch.region, packed)?;
                let mut operation = Operation::on(endpoint, Some(tally));
                let is_wanted = !fetch.result.is_null();
                operation.result = is_wanted.then(|| SpanMut::new(fetch.result, fetch.width));
                operation.start(|operation, parameters| {
                    let mut slot = Slot {
                        endpoint: endpoint.raw(),
                        key,
                        parameters,
                        operand: &raw mut (*operation).words[0],
                        reply: &raw mut (*operation).words[1],
                    };
                    (fetch.start)(fetch.argument, &mut slot)
                });
            }
            Ok(())
        })?;
        if !self.worker.network.puts_are_messages {
            self.link(&mut lock(&self.outstanding), fetch.pe)?
                .needs_read_back = true;
        }
        Ok(())
    }
}

/// Runs a call of the extension.
///
/// # Safety
/// `channel` is the extension's, and its holder keeps it alive.
unsafe fn answer(
    channel: *const c_void,
    call: impl FnOnce(&UcxChannel) -> Result<()>,
) -> *const c_char {
    // SAFETY: as the caller promises.
    let channel = unsafe { &*channel.cast::<UcxChannel>() };
    let outcome = catch_unwind(AssertUnwindSafe(|| call(channel)));
    match outcome.unwrap_or_else(|payload| Err(Error::panicked(&*payload))) {
        Ok(()) => ptr::null(),
        Err(error) => {
            let message = || CString::new(error.to_string()).unwrap_or_default();
            channel.error.get_or_init(message).as_ptr()
        }
    }
}

unsafe extern "C" fn submit(channel: *const c_void, fetch: &Fetch) -> *const c_char {
    // SAFETY: the extension's holder vouches for both.
    unsafe { answer(channel, |channel| channel.submit(fetch)) }
}

unsafe extern "C" fn post(
    channel: *const c_void,
    pe: u32,
    address: u64,
    width: usize,
    amo: Amo,
) -> *const c_char {
    let call = |channel: &UcxChannel| {
        let mut bytes = [0; 8];
        let operand = SpanMut::from(&mut bytes[..width]);
        operand.store_word(amo.operand);
        let entry = Entry {
            address,
            atomic: Some(amo.kind),
            data: operand.read_only(),
        };
        channel.add_to_batch(pe, entry, true)
    };
    // SAFETY: the extension's holder vouches for the channel.
    unsafe { answer(channel, call) }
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
        message::request(&self.worker, &self.listener, pe, message)
    }

    /// `ucp_worker_fence` alone would not do for remote writes. In UCX 1.13 it orders each lane but
    /// not the lanes of puts and atomics against each other; later it waits with no time-out.
    fn fence(&self) -> Result<()> {
        if !self.worker.network.puts_are_messages {
            return self.quiet();
        }
        fence(Ordering::Release);
        // What follows a fence is usually a flag.
        self.worker.lock().end_streak();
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
        if !Arc::ptr_eq(&self.worker, &self.listener) {
            self.listener.poll();
        }
        self.worker.network.check()
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.extension))
    }
}

impl Drop for UcxChannel {
    fn drop(&mut self) {
        // It has been quieted, unless a panic is unwinding. UCX must not outlive the links.
        if self.quiet().is_err() {
            mem::forget(mem::take(&mut lock(&self.outstanding).links));
        }
        Pool::release(&self.worker);
    }
}
