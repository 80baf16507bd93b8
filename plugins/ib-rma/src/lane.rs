//! A set of connections with one completion queue and one lock.
//!
//! Contexts share lanes and lanes last until finalize, so a context costs no queue pair and no
//! connection is ever taken down while the job runs.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use oxshmem_framework::{Error, Result};

use crate::connection::{Connection, Id};
use crate::engine::Endpoint;
use crate::lock;
use crate::operation::{Store, Work};
use crate::queue::Completions;
use crate::verbs::outcome;

/// Fruitless polls after which a waiting thread yields.
const SPINS: u32 = 32;
/// How long it yields before it sleeps, a nap at a time.
const YIELDING: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(100);

pub struct Lane {
    state: Mutex<State>,
    completions: Completions,
    endpoint: Arc<Endpoint>,
    number: u32,
    fences: AtomicU64,
    /// Whether some connection may need polling.
    needs_polling: AtomicBool,
}

struct State {
    // Dropped before the store that they use.
    connections: BTreeMap<u32, Connection>,
    store: Store,
    /// The PEs whose connections may need tending.
    tended: BTreeSet<u32>,
    /// Whether the program has polled since the progress thread last looked.
    polled: bool,
    /// After a failure nothing is touched again: callers have taken back their buffers.
    failure: Option<Error>,
}

impl Lane {
    pub fn new(endpoint: &Arc<Endpoint>, number: u32) -> Result<Self> {
        let device = &endpoint.device;
        // A request completes twice: when it is sent, and when its reply arrives.
        let depth = 2 * device.params.completion_depth.get() as u32;
        Ok(Self {
            state: Mutex::new(State {
                connections: BTreeMap::new(),
                store: Store::new(device)?,
                tended: BTreeSet::new(),
                polled: false,
                failure: None,
            }),
            completions: Completions::new(device, &endpoint.events, depth)?,
            endpoint: endpoint.clone(),
            number,
            fences: AtomicU64::new(0),
            needs_polling: AtomicBool::new(false),
        })
    }

    /// Queues `work`, once there is room. It is complete when the returned count has retired.
    ///
    /// # Safety
    /// The spans of `work` stay valid as [`Work`] says, or until the lane reports an error.
    pub unsafe fn issue(&self, pe: u32, work: Work<'_>) -> Result<u64> {
        self.wait(|state| {
            // SAFETY: the caller's promise.
            unsafe { self.push(state, pe, work) }.map_err(|error| self.endpoint.blame(pe, error))
        })
    }

    unsafe fn push(&self, state: &mut State, pe: u32, work: Work<'_>) -> Result<Option<u64>> {
        let connection = match state.connections.entry(pe) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Connection::open(
                &self.endpoint,
                &self.completions,
                self.number,
                pe,
            )?),
        };
        // SAFETY: the promise of `issue`'s caller.
        let queued = unsafe { connection.push(&mut state.store, work, self.fences.load(Relaxed)) }?;
        if connection.needs_tending() {
            state.tended.insert(pe);
        }
        if connection.needs_polling() && !self.needs_polling.swap(true, SeqCst) {
            self.endpoint.bell.ring();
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
            if !lock(&self.state).connections[&pe].will_retire(count) {
                // SAFETY: it has no spans.
                unsafe { self.issue(pe, Work::Flush) }?;
            }
        }
        counts.iter().try_for_each(|&(pe, count)| {
            self.wait(|state| Ok((state.connections[&pe].retired >= count).then_some(())))
        })
    }

    pub fn is_idle_towards(&self, pe: u32) -> bool {
        let state = lock(&self.state);
        let connection = state.connections.get(&pe);
        connection.is_none_or(|it| it.retired == it.issued())
    }

    pub fn needs_polling(&self) -> bool {
        self.needs_polling.load(SeqCst)
    }

    /// Polls once for the program, unless another thread is at it.
    pub fn progress(&self) -> Result<()> {
        let Ok(mut state) = self.state.try_lock() else {
            return Ok(());
        };
        state.polled = true;
        state.unless_failed(|state| self.poll(state).map(drop))
    }

    /// The progress thread's turn: runs the timers, and moves what the program has left alone.
    pub fn tend(&self) -> Result<()> {
        lock(&self.state).unless_failed(|state| {
            if !mem::take(&mut state.polled) && self.needs_polling() {
                self.completions.arm()?;
            }
            while self.poll(state)? {}
            let now = Instant::now();
            state
                .tended
                .retain(|pe| state.connections[pe].needs_tending());
            let busy = |pe| state.connections[pe].needs_polling();
            self.needs_polling
                .store(state.tended.iter().any(busy), SeqCst);
            for pe in state.tended.clone() {
                self.on(state, pe, |connection, store| {
                    connection.tend(&self.endpoint, store, now)
                })?;
            }
            Ok(())
        })
    }

    pub fn accepted(&self, pe: u32, far_end: u32) -> Result<()> {
        lock(&self.state).unless_failed(|state| {
            self.on(state, pe, |connection, store| {
                connection.accepted(&self.endpoint, store, far_end)
            })
        })
    }

    fn poll(&self, state: &mut State) -> Result<bool> {
        self.completions.poll(|completion| {
            let id = Id(completion.wr_id);
            self.on(state, id.pe(), |connection, store| {
                outcome(completion).and_then(|()| connection.complete(store, id))
            })
        })
    }

    fn on(
        &self,
        state: &mut State,
        pe: u32,
        act: impl FnOnce(&mut Connection, &mut Store) -> Result<()>,
    ) -> Result<()> {
        let connection = state.connections.get_mut(&pe);
        let connection = connection.ok_or_else(|| Error::failed("there is no connection to it"));
        let result = connection.and_then(|connection| act(connection, &mut state.store));
        result.map_err(|error| self.endpoint.blame(pe, error))
    }

    /// Polls until `attempt` gives a value. Other threads get the lane between attempts.
    fn wait<T>(&self, mut attempt: impl FnMut(&mut State) -> Result<Option<T>>) -> Result<T> {
        let (mut fruitless, mut yielding_since) = (0u32, None);
        loop {
            let value = lock(&self.state).unless_failed(|state| {
                let value = attempt(state)?;
                if value.is_none() {
                    state.polled = true;
                    fruitless = if self.poll(state)? {
                        0
                    } else {
                        fruitless.saturating_add(1)
                    };
                }
                Ok(value)
            })?;
            if let Some(value) = value {
                return Ok(value);
            }
            if fruitless < SPINS {
                yielding_since = None;
                hint::spin_loop();
            } else if yielding_since.get_or_insert_with(Instant::now).elapsed() < YIELDING {
                thread::yield_now();
            } else {
                thread::sleep(NAP);
            }
        }
    }
}

impl State {
    fn unless_failed<T>(&mut self, act: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        act(self).inspect_err(|error| self.failure = Some(error.clone()))
    }
}
