//! Holds operations back, and so reorders them, as far as the standard allows.
//!
//! One is performed when a quiet needs it, when a later one that a fence has put behind it is, or
//! when its time is up. A thread sees to the last, since the program may be spinning on a variable.
//! Which are held, and for how long, follows from the seed and the sequence of calls alone.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fastrand::Rng;
use oxshmem_framework::transport::spawn_without_signals;
use rustc_hash::FxHashMap;

use super::buffers::Completed;
use super::held::{self, Held, Route};
use super::hints::Hints;
use super::threads::Threads;
use crate::base::{Error, Result, hash, lock};
use crate::job::exit;
use crate::memory::Local;
use crate::observe::caller::Caller;
use crate::observe::event::{Event, What};
use crate::rma::CtxHandle;
use crate::world::World;

const MOST_HELD: usize = 256;
const MOST_BYTES: usize = 64 << 20;
/// After the first calls of so many places, delays get rarer: their sum grows as a logarithm.
const PLACES: u64 = 25;

pub(super) struct Delay {
    longest: Duration,
    first_calls: u64,
    state: Mutex<State>,
    /// Wakes the thread.
    changed: Condvar,
    threads: Arc<Threads>,
    world: Arc<World>,
}

#[derive(Default)]
struct State {
    seed: u64,
    calls: u64,
    calls_from: FxHashMap<Caller, u64>,
    /// Calls that their place would let be held.
    candidates: u64,
    streams: FxHashMap<CtxHandle, Stream>,
    /// In the order of the calls.
    held: Vec<Held>,
    /// The program can store to other PEs unseen, and a fence orders those stores too.
    has_pointers: bool,
    thread: Option<JoinHandle<()>>,
    is_finished: bool,
    hints: Hints,
}

#[derive(Default)]
struct Stream {
    fences: u64,
    /// An operation has been held since the last fence or quiet.
    can_overtake: bool,
}

impl Delay {
    pub fn new(world: &Arc<World>, threads: &Arc<Threads>, seed: u64) -> Arc<Self> {
        let seed = hash((seed, world.job.pe));
        Arc::new(Self {
            longest: world.job.params.check_delay,
            first_calls: world.job.params.check_delayed_calls.get() as u64,
            state: Mutex::new(State {
                seed,
                ..State::default()
            }),
            changed: Condvar::new(),
            threads: threads.clone(),
            world: world.clone(),
        })
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.state).held.is_empty()
    }

    /// Performs what a call on `ctx` has to complete.
    pub fn complete(&self, completed: Completed<'_>, ctx: CtxHandle) {
        let state = &mut *lock(&self.state);
        state.perform_all(&self.world, |held| completed.includes(held.route));
        state.streams.entry(ctx).or_default().can_overtake = false;
    }

    /// Performs what the call has to order.
    pub fn order(&self, event: &Event) {
        let what = &event.what;
        if !matches!(
            what,
            What::Fence(_) | What::Pointer(..) | What::Together(..)
        ) {
            return;
        }
        let (state, world) = (&mut *lock(&self.state), &*self.world);
        match *what {
            What::Fence(ctx) => {
                let stream = state.streams.entry(ctx).or_default();
                (stream.fences, stream.can_overtake) = (stream.fences + 1, false);
                let has_pointers = state.has_pointers;
                state.perform_all(world, |held| {
                    held.route.0 == ctx && (has_pointers || held.pe == world.job.pe)
                });
            }
            What::Pointer(..) if !state.has_pointers => {
                state.has_pointers = true;
                state.perform_all(world, |_| true);
            }
            What::Together(..) => state.overtake(world, state.held.len(), event),
            _ => {}
        }
    }

    /// Holds the operation, or else performs those that must come before it. `local` is its buffer, if
    /// that is host memory.
    pub fn hold(
        self: &Arc<Self>,
        event: &Event,
        local: Option<Local<'_>>,
        mut may_hold: bool,
    ) -> Result<bool> {
        let Some(route) = event.what.route().filter(|_| !self.longest.is_zero()) else {
            return Ok(false);
        };
        let (state, world) = (&mut *lock(&self.state), &*self.world);
        if let Some(filled) = local.filter(|local| local.is_writable()) {
            for held in state.held.iter_mut().filter(|it| !it.is_filled_twice) {
                held.is_filled_twice = held.buffer.as_ref().is_some_and(|it| it.overlaps(filled));
                may_hold &= !held.is_filled_twice;
            }
        }
        let cost = held::cost(&event.what).filter(|_| may_hold);
        let delay = cost.and_then(|cost| {
            let delay = self.choose(state, event.callers.first(), route.0)?;
            let bytes: usize = state.held.iter().map(|held| held.data.len()).sum();
            (state.held.len() < MOST_HELD && cost <= MOST_BYTES - bytes).then_some(delay)
        });
        if delay.is_none() && state.held.is_empty() {
            return Ok(false);
        }
        let fences = state.streams.entry(route.0).or_default().fences;
        let Some(delay) = delay else {
            state.perform_fenced(world, route, fences);
            state.overtake(world, state.held.len(), event);
            return Ok(false);
        };
        state.hints.holding(world, event);
        let held = Held::new(event, local, route, fences, Instant::now() + delay)?;
        if fences > 0 {
            // It will go by another context, which the fences on this one do not order.
            route.0.context()?.quiet_pe(held.pe)?;
        }
        state.held.push(held);
        if state.thread.is_none() {
            let own = self.clone();
            let thread =
                spawn_without_signals("oxshmem-delay", None, move || own.perform_when_due());
            let cannot = |error| Error::failed(error).context("cannot start check mode's thread");
            state.thread = Some(thread.map_err(cannot)?);
        }
        self.changed.notify_one();
        Ok(true)
    }

    /// For how long to hold this call, if at all.
    fn choose(&self, state: &mut State, caller: Caller, ctx: CtxHandle) -> Option<Duration> {
        state.calls += 1;
        let mut random = Rng::with_seed(hash((state.seed, state.calls)));
        let calls = state.calls_from.entry(caller).or_default();
        *calls += 1;
        if *calls > self.first_calls && random.u64(..*calls) > 0 {
            return None;
        }
        state.candidates += 1;
        if random.u64(..state.candidates) > self.first_calls * PLACES {
            return None;
        }
        let stream = state.streams.entry(ctx).or_default();
        // Nothing is reordered unless some operations go first.
        if std::mem::replace(&mut stream.can_overtake, true) && random.u32(..4) > 0 {
            return None;
        }
        Some(self.longest.mul_f64(0.25 + 0.75 * random.f64()))
    }

    /// The thread's work.
    fn perform_when_due(&self) {
        self.threads.adopt_this_one();
        let (mut state, world) = (lock(&self.state), &*self.world);
        while !state.is_finished {
            let now = Instant::now();
            state.perform_all(world, |held| held.due <= now);
            let next = state.held.iter().map(|held| held.due).min();
            let pause = next.map_or(Duration::MAX, |next| {
                next.saturating_duration_since(Instant::now())
            });
            let woken = self.changed.wait_timeout(state, pause);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Nothing is held any more.
    pub fn finish(&self) {
        let mut state = lock(&self.state);
        state.is_finished = true;
        let thread = state.thread.take();
        drop(state);
        self.changed.notify_one();

        let _ = thread.map(JoinHandle::join);
    }
}

impl State {
    /// Performs those that are `wanted`, in the order in which they are due.
    fn perform_all(&mut self, world: &World, wanted: impl Fn(&Held) -> bool) {
        loop {
            let wanted = self
                .held
                .iter()
                .enumerate()
                .filter(|(_, held)| wanted(held));
            let Some((first, _)) = wanted.min_by_key(|(_, held)| held.due) else {
                return;
            };
            self.perform(world, first);
        }
    }

    /// Performs what a fence has put before an operation that followed this many.
    fn perform_fenced(&mut self, world: &World, route: Route, fences: u64) {
        self.perform_all(world, |held| held.route == route && held.fences < fences);
    }

    fn perform(&mut self, world: &World, index: usize) {
        let (later, held) = (self.held.len() - index, &self.held[index]);
        // Those are all earlier in the list.
        self.perform_fenced(world, held.route, held.fences);
        let index = self.held.len() - later;
        let held = self.held.remove(index);
        if held.is_overtaken {
            thread::sleep(held.due.saturating_duration_since(Instant::now()));
        }
        self.overtake(world, index, &held.event);
        if let Err(error) = held.perform(world.context()) {
            // The routine has returned, and this thread may be nobody's.
            exit::heed(held.event.routine, &error);
            exit::end_job(held::with_call(&held.event, &error, None));
        }
    }

    fn overtake(&mut self, world: &World, count: usize, by: &Event) {
        for held in &mut self.held[..count] {
            held.is_overtaken = true;
            self.hints.overtaken(world, held, by);
        }
    }
}
