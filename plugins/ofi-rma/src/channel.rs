//! One context's transfers and atomics: which of them are messages, and what a call waits for.

use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::fence;
use std::time::Instant;

use oxshmem_framework::transport::{self, Assigned, Locked, Shared, Sibling, Worker, pieces};
use oxshmem_framework::{
    Amo, Channel, Error, ExtensionId, Handle, Remote, Result, Span, SpanMut, Strided,
};

use crate::endpoint::{HOST, Target, Verb};
use crate::network::{Key, Network};
use crate::pacing::{Pace, Urgency};
use crate::port::{BOUNCE, CELL, Port};
use crate::queue::{Counts, Local, Queue};
use crate::wire::Entry;
use crate::worker::{OfiWorker, State};

/// Over TCP a longer get lands in place.
const LONGEST_GET: usize = 16 << 10;

pub struct OfiChannel {
    worker: Assigned<OfiWorker>,
    /// Its place in the worker's table of outstanding work.
    slot: usize,
    sibling: Sibling<Self>,
}

// SAFETY: the name is its own.
unsafe impl Shared for OfiChannel {
    const ID: ExtensionId = ExtensionId::new("ofi channel", 1);
}

/// The operations of a queue up to one.
struct Ticket(Arc<Counts>, u64);

impl OfiChannel {
    pub fn new(worker: Assigned<OfiWorker>) -> Arc<Self> {
        let mut state = worker.lock();
        let table = &mut state.outstanding;
        let slot = table
            .iter()
            .position(Option::is_none)
            .unwrap_or(table.len());
        table.resize(table.len().max(slot + 1), None);
        table[slot] = Some(Default::default());
        drop(state);
        Arc::new_cyclic(|this| Self {
            worker,
            slot,
            sibling: Sibling::new(this.clone()),
        })
    }

    fn network(&self) -> &Network {
        &self.worker.network
    }

    /// Locks the worker once the queue to `pe` has room and `ready` gives a value.
    #[inline(always)]
    fn lock_with_room<T>(
        &self,
        pe: u32,
        mut ready: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<(Locked<'_, OfiWorker>, T)> {
        let network = self.network();
        loop {
            let mut state = self.worker.lock();
            network.base.check()?;
            let State { queues, port, .. } = &mut *state;
            let Some(queue) = queues.get(pe) else {
                drop(state);
                self.worker.connect(pe)?;
                continue;
            };
            if queue.has_room(network) {
                if let Some(value) = ready(&mut state) {
                    return Ok((state, value));
                }
                // The buffers are in use, and each event may free one.
                let seen = network.traffic.0.load(Acquire);
                drop(state);
                self.worker
                    .wait(|| network.traffic.0.load(Acquire) != seen)?;
            } else {
                queue.confirm(port, 1 + queue.counts.retired.load(Acquire));
                let (counts, retired) = (queue.counts.clone(), queue.counts.retired.load(Acquire));
                state.advance(network, pe);
                drop(state);
                self.worker
                    .wait(|| counts.retired.load(Acquire) > retired)?;
            }
        }
    }

    /// Has `add` put something in the queue to `pe`, and posts it when `urgency` calls for that. There
    /// is a ticket if the caller `waits`.
    #[inline(always)]
    fn issue(
        &self,
        mut locked: Locked<'_, OfiWorker>,
        (pe, urgency): (u32, Urgency),
        waits: bool,
        add: impl FnOnce(&mut Queue, &mut Port),
    ) -> Result<Option<Ticket>> {
        let (network, state) = (self.network(), &mut *locked);
        let queue = state
            .queues
            .get(pe)
            .ok_or_else(|| Error::failed("a queue has vanished"))?;
        queue.follow(state.fences);
        add(queue, &mut state.port);
        let count = queue.issued();
        let is_new = mem::replace(&mut queue.last_noted, (self.slot, count)) != (self.slot, count);
        if is_new && let Some(outstanding) = &mut state.outstanding[self.slot] {
            outstanding.insert(pe, count);
        }
        let pace = state.pacing.next(urgency, Instant::now);
        match pace {
            Pace::Hold => {}
            Pace::Send => queue.close(&mut state.port),
            Pace::Ask => queue.confirm(&mut state.port, count),
        }
        let is_open = queue.is_open;
        let ticket = waits.then(|| Ticket(queue.counts.clone(), count));
        if is_new || !is_open {
            state.advance(network, pe);
        }
        if is_open {
            let is_first = !mem::replace(&mut state.is_holding, true);
            locked.progress_soon(is_first);
        }
        locked.pacing.has_issued(Instant::now);
        Ok(ticket)
    }

    /// Waits until the local buffers of the operations are free.
    #[inline(always)]
    fn release(&self, ticket: Option<Ticket>) -> Result<()> {
        ticket.map_or(Ok(()), |Ticket(counts, count)| {
            self.worker.wait(|| counts.released.load(Acquire) >= count)
        })
    }

    /// Adds `entries` to a message, and waits for their results if they are awaited.
    ///
    /// # Safety
    /// Otherwise their landings stay valid until the next quiet.
    #[inline(always)]
    unsafe fn tell(&self, pe: u32, entries: &[Entry<'_>], urgency: Urgency) -> Result<()> {
        let (locked, ()) = self.lock_with_room(pe, |_| Some(()))?;
        // SAFETY: the caller's promise, or the wait below.
        let ticket = self.issue(
            locked,
            (pe, urgency),
            urgency == Urgency::Awaited,
            |queue, port| unsafe { queue.add(self.network(), port, entries) },
        )?;
        self.release(ticket)
    }

    /// Issues one of the provider's operations through a bounce buffer, which starts as `source`.
    ///
    /// # Safety
    /// `result` stays valid until the operation is released.
    unsafe fn stage(
        &self,
        (pe, urgency): (u32, Urgency),
        verb: Verb,
        source: Option<Span<'_>>,
        result: Option<SpanMut<'_>>,
    ) -> Result<Option<Ticket>> {
        let len = source
            .or(result.map(SpanMut::read_only))
            .map_or(0, Span::len);
        let (mut locked, buffer) =
            self.lock_with_room(pe, |state| state.port.staging().take(len))?;
        source.inspect(|&it| locked.port.staging().bytes(buffer, len).copy_from(it));
        // SAFETY: the caller's promise.
        let local = Local::Staged(buffer, len, result.map(|it| unsafe { it.keep() }));
        self.issue(locked, (pe, urgency), true, |queue, port| {
            queue.push(self.network(), port, verb, local)
        })
    }

    /// Writes `local`, or reads into `dest`, which is the same bytes, with the provider's operations.
    /// If the caller `waits`, it has to release the ticket.
    ///
    /// # Safety
    /// They stay valid until then, or else until the next quiet.
    unsafe fn transfer(
        &self,
        remote: Remote<'_>,
        (local, dest): (Span<'_>, Option<SpanMut<'_>>),
        waits: bool,
        urgency: Urgency,
    ) -> Result<Option<Ticket>> {
        let (network, key, pe) = (self.network(), Key::of(remote)?, remote.pe());
        // Copying a short source takes less time than waiting for the target.
        let cheap = if waits && dest.is_none() {
            BOUNCE
        } else {
            CELL
        };
        let region = (!network.is_stream())
            .then(|| network.region_of(local))
            .flatten();
        let region = region.filter(|it| it.residence != HOST || local.len() > cheap);
        let is_in_place = network.is_stream() || region.is_some();
        let mut ticket = None;
        for range in pieces(
            local.len(),
            network
                .piece
                .min(if is_in_place { usize::MAX } else { BOUNCE }),
        ) {
            let target: Target = key.target(remote.address()? + range.start as u64);
            let verb = if dest.is_some() {
                Verb::Read(target)
            } else {
                Verb::Write(target)
            };
            let to = (
                pe,
                if range.end == local.len() {
                    urgency
                } else {
                    Urgency::Partial
                },
            );
            let part = local.part(range.clone());
            ticket = if is_in_place {
                let (mut locked, ()) = self.lock_with_room(pe, |_| Some(()))?;
                let descriptor = region.map(|it| locked.port.descriptor(it)).transpose();
                // Earlier pieces may be under way, so nothing more may be driven.
                let descriptor = descriptor.inspect_err(|error| network.base.fail(error))?;
                // SAFETY: the caller's promise, or the wait below.
                let local = Local::InPlace(
                    unsafe { part.keep() },
                    descriptor.map_or(0, |it| it.expose_provenance()),
                );
                self.issue(locked, to, true, |queue, port| {
                    queue.push(network, port, verb, local)
                })?
            } else {
                // SAFETY: as above.
                unsafe {
                    self.stage(
                        to,
                        verb,
                        dest.is_none().then_some(part),
                        dest.map(|it| it.part(range)),
                    )
                }?
            };
        }
        Ok(ticket.filter(|_| waits && (is_in_place || dest.is_some())))
    }

    /// Over TCP a PE reaches its own memory without a message.
    #[inline(always)]
    fn own_memory<'a>(&self, target: Remote<'a>) -> Option<SpanMut<'a>> {
        let start = std::ptr::with_exposed_provenance_mut(target.address().ok()? as usize);
        // SAFETY: the address is in its owner's process, which is this one.
        (self.network().is_stream() && target.pe() == self.network().base.job.pe)
            .then(|| unsafe { SpanMut::new(start, target.len()) })
    }

    /// Whether the processors of both PEs can reach the bytes.
    fn is_on_hosts(&self, remote: Remote<'_>, local: Span<'_>) -> Result<bool> {
        let network = self.network();
        Ok(!network.provider.reaches_devices
            || (Key::of(remote)?.is_on_device == 0
                && network
                    .region_of(local)
                    .is_none_or(|it| it.residence == HOST)))
    }

    /// # Safety
    /// As for [`Self::transfer`].
    #[inline(always)]
    unsafe fn write(
        &self,
        dest: Remote<'_>,
        source: Span<'_>,
        waits: bool,
        urgency: Urgency,
    ) -> Result<Option<Ticket>> {
        if let Some(dest) = self.own_memory(dest) {
            dest.copy_from(source);
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.network().is_stream() && source.len() <= self.network().eager {
                true => self
                    .tell(dest.pe(), &[Entry::Put(dest.address()?, source)], urgency)
                    .map(|()| None),
                false => self.transfer(dest, (source, None), waits, urgency),
            }
        }
    }

    /// # Safety
    /// Unless it is awaited, `dest` stays valid until the next quiet.
    #[inline(always)]
    unsafe fn read(&self, dest: SpanMut<'_>, source: Remote<'_>, urgency: Urgency) -> Result<()> {
        if let Some(source) = self.own_memory(source) {
            dest.copy_from(source.read_only());
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.network().is_stream() && dest.len() <= LONGEST_GET {
                true => self.tell(source.pe(), &[Entry::Get(source.address()?, dest)], urgency),
                false => self.release(self.transfer(
                    source,
                    (dest.read_only(), Some(dest)),
                    urgency == Urgency::Awaited,
                    urgency,
                )?),
            }
        }
    }

    /// # Safety
    /// Unless it is awaited, `result` stays valid until the next quiet.
    #[inline(always)]
    pub unsafe fn atomic(
        &self,
        word: Remote<'_>,
        amo: Amo,
        result: Option<SpanMut<'_>>,
        urgency: Urgency,
    ) -> Result<()> {
        let (pe, address, width) = (word.pe(), word.address()?, word.len());
        if let Some(word) = self.own_memory(word) {
            let old = word.apply(amo)?;
            result.inspect(|result| result.store_word(old));
            return Ok(());
        } else if !matches!(width, 4 | 8) || !address.is_multiple_of(width as u64) {
            return Err(Error::failed(format_args!(
                "{width} bytes at {address:#x} are not an aligned word of 4 or 8 bytes"
            )));
        } else if !self.network().provider.abilities.has_atomics {
            // SAFETY: the caller's promise.
            return unsafe {
                self.tell(pe, &[Entry::Atomic(address, width, amo, result)], urgency)
            };
        }
        let mut bytes = [0; 24];
        let slots = SpanMut::from(&mut bytes[..]);
        slots.part(8..8 + width).store_word(amo.operand);
        slots.part(16..16 + width).store_word(amo.compare);
        let (target, kind, fetches) = (Key::of(word)?.target(address), amo.kind, result.is_some());
        let verb = Verb::Atomic {
            target,
            kind,
            width,
            fetches,
        };
        // SAFETY: the caller's promise, or the wait below.
        let ticket = unsafe { self.stage((pe, urgency), verb, Some(slots.read_only()), result) }?;
        self.release(ticket.filter(|_| urgency == Urgency::Awaited))
    }

    /// Calls `part` for each run of blocks that fits a message, with the offsets of its spans.
    fn in_messages(
        &self,
        shape: Strided,
        mut part: impl FnMut(Strided, [usize; 2], bool) -> Result<()>,
    ) -> Result<()> {
        pieces(shape.count, self.network().eager / shape.len).try_for_each(|range| {
            let is_last = range.end == shape.count;
            let (blocks, starts) = shape.blocks(range);
            part(blocks, starts, is_last)
        })
    }

    /// Whether a strided transfer is better packed than issued block by block.
    fn packs(&self, remote: Remote<'_>, local: Span<'_>, shape: Strided) -> Result<bool> {
        Ok((1..=self.network().eager / 4).contains(&shape.len)
            && self.is_on_hosts(remote, local)?)
    }

    fn complete(&self, pes: RangeInclusive<u32>) -> Result<()> {
        let (network, mut locked) = (self.network(), self.worker.lock());
        network.base.check()?;
        let (state, mut tickets) = (&mut *locked, Vec::new());
        state.pacing.end_run(true);
        // Entries stay until they are complete: another thread's quiet must wait for them too.
        let mut outstanding = state.outstanding[self.slot].take().unwrap_or_default();
        let finished = outstanding.extract_if(pes, |&pe, &mut count| {
            let Some(queue) = state
                .queues
                .get(pe)
                .filter(|it| it.counts.retired.load(Acquire) < count)
            else {
                return true;
            };
            queue.confirm(&mut state.port, count);
            tickets.push(Ticket(queue.counts.clone(), count));
            state.advance(network, pe);
            false
        });
        finished.for_each(drop);
        state.outstanding[self.slot] = Some(outstanding);
        drop(locked);
        let mut tickets = tickets.into_iter();
        tickets.try_for_each(|Ticket(counts, count)| {
            self.worker.wait(|| counts.retired.load(Acquire) >= count)
        })
    }
}

impl Channel for OfiChannel {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        // SAFETY: it waits.
        self.release(unsafe { self.write(dest, source, true, Urgency::Blocking) }?)
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        // SAFETY: it waits.
        unsafe { self.read(dest, source, Urgency::Awaited) }
    }

    unsafe fn put_nbi(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        // SAFETY: the source stays valid until the next quiet.
        unsafe { self.write(dest, source, false, Urgency::Deferred) }.map(drop)
    }

    unsafe fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        // SAFETY: the destination stays valid until the next quiet.
        unsafe { self.read(dest, source, Urgency::Deferred) }
    }

    unsafe fn put_signal(
        &self,
        dest: Remote<'_>,
        source: Span<'_>,
        deferred: bool,
        signal: Remote<'_>,
        amo: Amo,
    ) -> Result<()> {
        let network = self.network();
        let is_one_message = !network.provider.abilities.has_atomics
            && source.len() <= network.eager
            && self.own_memory(dest).is_none()
            && self.is_on_hosts(dest, source)?;
        // SAFETY: the caller's promise, and there is no result.
        unsafe {
            if is_one_message {
                let signal = Entry::Atomic(signal.address()?, 8, amo, None);
                return self.tell(
                    dest.pe(),
                    &[Entry::Put(dest.address()?, source), signal],
                    Urgency::Signal,
                );
            }
            let ticket = self.write(dest, source, !deferred, Urgency::Partial)?;
            // On a stream the message follows the write anyway.
            if !network.is_stream() {
                self.fence()?;
            }
            // The signal need not wait for the source to be free.
            let signalled = self.atomic(signal, amo, None, Urgency::Signal);
            self.release(ticket).and(signalled)
        }
    }

    fn put_strided(&self, dest: Remote<'_>, source: Span<'_>, shape: Strided) -> Result<()> {
        if let Some(dest) = self.own_memory(dest) {
            dest.copy_strided(source, shape);
            return Ok(());
        } else if !self.packs(dest, source, shape)? {
            return (shape.offsets()).try_for_each(|(to, from)| {
                self.put(
                    dest.part(to..to + shape.len),
                    source.part(from..from + shape.len),
                )
            });
        }
        self.in_messages(shape, |part, [to, from], is_last| {
            let source = source.part(from..from + part.extent(part.source_stride));
            let urgency = if is_last {
                Urgency::Blocking
            } else {
                Urgency::Partial
            };
            // SAFETY: there is no landing.
            unsafe {
                self.tell(
                    dest.pe(),
                    &[Entry::Scatter(dest.address()? + to as u64, source, part)],
                    urgency,
                )
            }
        })
    }

    fn get_strided(&self, dest: SpanMut<'_>, source: Remote<'_>, shape: Strided) -> Result<()> {
        // Operations are released in order, so the wait for the last is one for all.
        let urgency = |is_last| {
            if is_last {
                Urgency::Awaited
            } else {
                Urgency::Partial
            }
        };
        if let Some(source) = self.own_memory(source) {
            dest.copy_strided(source.read_only(), shape);
            return Ok(());
        } else if !self.packs(source, dest.read_only(), shape)? {
            return shape
                .offsets()
                .enumerate()
                .try_for_each(|(index, (to, from))| {
                    let (dest, source) = (
                        dest.part(to..to + shape.len),
                        source.part(from..from + shape.len),
                    );
                    // SAFETY: the last is awaited, and after an error nothing is driven.
                    unsafe { self.read(dest, source, urgency(index + 1 == shape.count)) }
                });
        }
        self.in_messages(shape, |part, [to, from], is_last| {
            let dest = dest.part(to..to + part.extent(part.dest_stride));
            // SAFETY: as above.
            unsafe {
                self.tell(
                    source.pe(),
                    &[Entry::Gather(source.address()? + from as u64, dest, part)],
                    urgency(is_last),
                )
            }
        })
    }

    fn request(&self, pe: u32, message: &[u8]) -> Result<Vec<u8>> {
        // SAFETY: it waits.
        transport::request(pe, message, |request, answer| unsafe {
            self.tell(pe, &[Entry::Request(request, answer)], Urgency::Awaited)
        })
    }

    fn fence(&self) -> Result<()> {
        fence(Release);
        let mut state = self.worker.lock();
        state.fences += 1;
        state.pacing.fence();
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        self.complete(0..=u32::MAX)
    }

    fn quiet_pe(&self, pe: u32) -> Result<()> {
        self.complete(pe..=pe)
    }

    fn progress(&self) -> Result<()> {
        self.worker.poll();
        self.worker.listener().map(Worker::poll);
        self.network().base.check()
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.sibling))
    }
}

impl Drop for OfiChannel {
    fn drop(&mut self) {
        self.worker.lock().outstanding[self.slot] = None;
    }
}
