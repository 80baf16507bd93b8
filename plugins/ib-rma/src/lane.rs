//! A set of connections with one completion queue and one lock: this transport's worker.
//!
//! Contexts share lanes and lanes last until finalize, so a context costs no queue pair and no
//! connection is ever taken down while the job runs.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use oxshmem_framework::transport::{Driver, Locked, Turn, Worker};
use oxshmem_framework::{Error, Result};

use crate::completions::Completions;
use crate::connection::{Connection, Id};
use crate::memory::{Buffers, CELL};
use crate::network::Network;
use crate::operation::Work;
use crate::verbs::outcome;

pub struct Lane {
    driver: Driver<State>,
    completions: Completions,
    pub network: Arc<Network>,
    number: u32,
    fences: AtomicU64,
    /// Whether some connection may need polling.
    needs_polling: AtomicBool,
}

pub struct State {
    // Dropped before the buffers that they use.
    connections: BTreeMap<u32, Connection>,
    /// Each operation that is signalled holds a cell, even if it has no use for the bytes, so their
    /// number bounds the completion queue.
    buffers: Buffers,
    /// The PEs whose connections may have a timer running.
    timed: BTreeSet<u32>,
}

impl Lane {
    pub fn new(network: &Arc<Network>, number: usize) -> Result<Self> {
        let (device, params) = (&network.device, &network.device.params);
        let cells = params.completion_depth.get() as usize;
        let long = (params.buffer_size.get() as _, params.buffers.get() as _);
        let state = State {
            connections: BTreeMap::new(),
            buffers: Buffers::new(device, &[(CELL, cells), long])?,
            timed: BTreeSet::new(),
        };
        Ok(Self {
            driver: Driver::new(&network.base, state)?,
            // A request completes twice: when it is sent, and when its reply arrives.
            completions: Completions::new(device, 2 * cells as u32)?,
            network: network.clone(),
            number: number as u32,
            fences: AtomicU64::new(0),
            needs_polling: AtomicBool::new(false),
        })
    }

    /// Queues `work`, once there is room. It is complete when the returned count has retired.
    ///
    /// # Safety
    /// The spans of `work` stay valid as [`Work`] says, or until the network has failed.
    pub unsafe fn issue(&self, pe: u32, work: Work<'_>) -> Result<u64> {
        self.wait_for(|state| {
            // SAFETY: the caller's promise.
            unsafe { self.push(state, pe, work) }.map_err(|error| self.network.blame(pe, error))
        })
    }

    unsafe fn push(&self, state: &mut State, pe: u32, work: Work<'_>) -> Result<Option<u64>> {
        let open = || Connection::open(&self.network, &self.completions, self.number, pe);
        let connection = match state.connections.entry(pe) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(open()?),
        };
        let fences = self.fences.load(Relaxed);
        // SAFETY: the promise of `issue`'s caller.
        let queued = unsafe { connection.push(&mut state.buffers, work, fences) }?;
        if connection.has_timer() {
            state.timed.insert(pe);
        }
        if connection.needs_polling() && !self.needs_polling.swap(true, SeqCst) {
            self.network.base.wake();
        }
        Ok(queued.then(|| connection.issued()))
    }

    /// Orders what was issued to each PE before what will be. Nothing waits here.
    pub fn fence(&self) {
        self.fences.fetch_add(1, Relaxed);
    }

    /// Waits until each PE's connection has retired the given count of operations.
    pub fn complete(&self, counts: &[(u32, u64)]) -> Result<()> {
        for &(pe, count) in counts {
            if !self.lock().connections[&pe].will_retire(count) {
                // SAFETY: it has no spans.
                unsafe { self.issue(pe, Work::Flush) }?;
            }
        }
        counts.iter().try_for_each(|&(pe, count)| {
            self.wait_for(|state| Ok((state.connections[&pe].retired >= count).then_some(())))
        })
    }

    pub fn is_idle_towards(&self, pe: u32) -> bool {
        let state = self.lock();
        let connection = state.connections.get(&pe);
        connection.is_none_or(|it| it.retired == it.issued())
    }

    /// Also takes the completions that nobody waits for, one of which may be a failure.
    pub fn run_timers(&self) -> Result<()> {
        let mut locked = self.lock();
        while locked.progress() {}
        let (state, now) = (&mut *locked, Instant::now());
        state.timed.retain(|pe| state.connections[pe].has_timer());
        let is_busy = (state.timed.iter()).any(|pe| state.connections[pe].needs_polling());
        self.needs_polling.store(is_busy, SeqCst);
        state
            .timed
            .clone()
            .into_iter()
            .try_for_each(|pe| self.on(state, pe, |it, _| it.run_timers(&self.network, now)))
    }

    pub fn accepted(&self, pe: u32, far_end: u32) -> Result<()> {
        self.on(&mut self.lock(), pe, |connection, buffers| {
            connection.accepted(&self.network, buffers, far_end)
        })
    }

    fn on(
        &self,
        state: &mut State,
        pe: u32,
        act: impl FnOnce(&mut Connection, &mut Buffers) -> Result<()>,
    ) -> Result<()> {
        let result = match state.connections.get_mut(&pe) {
            // Callers may have taken back their buffers.
            _ if self.network.base.has_failed() => Ok(()),
            Some(connection) => act(connection, &mut state.buffers),
            None => Err(Error::failed("there is no connection to it")),
        };
        result.map_err(|error| self.network.blame(pe, error))
    }
}

impl Worker for Lane {
    type State = State;

    fn driver(&self) -> &Driver<State> {
        &self.driver
    }

    fn progress(locked: &mut Locked<'_, Self>) -> Result<bool> {
        let lane = locked.worker;
        lane.completions.poll(|completion| {
            let id = Id(completion.wr_id);
            lane.on(locked, id.pe(), |connection, buffers| {
                outcome(completion).and_then(|()| connection.complete(buffers, id))
            })
        })
    }

    fn arm(locked: &mut Locked<'_, Self>, turn: &mut Turn) -> Result<bool> {
        locked.worker.completions.arm(turn)?;
        Ok(!locked.progress())
    }

    fn needs_polling(&self) -> bool {
        self.needs_polling.load(SeqCst)
    }
}
