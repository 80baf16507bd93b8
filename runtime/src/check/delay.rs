//! Holds operations back, and so reorders them, as far as the standard allows.
//!
//! One is performed when a quiet needs it, when a later one that a fence has put behind it is, or
//! when its time is up. A thread sees to the last, since the program may be spinning on a variable.
//! Which are held, and for how long, follows from the seed and the sequence of calls alone.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fastrand::Rng;
use oxshmem_framework::{Error, Result};
use rustc_hash::FxHashMap;

use super::held::{self, Held, Route};
use super::{Completed, hash};
use crate::config::RuntimeParams;
use crate::context::CtxHandle;
use crate::failure::{Op, Routine, end_job};
use crate::lock;
use crate::observe::{Caller, Event, What};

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
}

#[derive(Default)]
struct Stream {
    fences: u64,
    /// An operation has been held since the last fence or quiet.
    can_overtake: bool,
}

impl Delay {
    pub fn new(params: &RuntimeParams) -> Self {
        Self {
            longest: params.check_delay,
            first_calls: params.check_delayed_calls.get() as u64,
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub fn is_on(&self) -> bool {
        !self.longest.is_zero()
    }

    pub fn set_seed(&self, seed: u64, pe: u32) {
        lock(&self.state).seed = hash((seed, pe));
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.state).held.is_empty()
    }

    /// Performs what the call has to complete or to order.
    pub fn before(&self, op: Op, what: &What, completed: Option<Completed<'_>>) {
        let orders = matches!(
            what,
            What::Fence(_) | What::Pointer { .. } | What::Collective(..)
        );
        if !orders && completed.is_none() {
            return;
        }
        let state = &mut *lock(&self.state);
        if let Some(completed) = completed {
            state.perform_all(op, |held| completed.includes(held.route.0, held.route.1));
            let ctx = what.ctx().unwrap_or(CtxHandle::DEFAULT);
            state.streams.entry(ctx).or_default().can_overtake = false;
        }
        match *what {
            What::Fence(ctx) => {
                let stream = state.streams.entry(ctx).or_default();
                (stream.fences, stream.can_overtake) = (stream.fences + 1, false);
                let has_pointers = state.has_pointers;
                state.perform_all(op, |held| {
                    held.route.0 == ctx && (has_pointers || held.pe == op.world.pe)
                });
            }
            What::Pointer { .. } if !state.has_pointers => {
                state.has_pointers = true;
                state.perform_all(op, |_| true);
            }
            What::Collective(..) => state.overtake(state.held.len()),
            _ => {}
        }
    }

    /// Holds the operation, or else performs those that must come before it.
    ///
    /// # Safety
    /// The call is in progress, and its buffers are host memory if `may_hold`.
    pub unsafe fn hold(&self, op: Op, event: &Event, may_hold: bool) -> Result<bool> {
        let Some(route) = held::route(&event.what).filter(|_| self.is_on()) else {
            return Ok(false);
        };
        let state = &mut *lock(&self.state);
        let mut is_filled_twice = false;
        if let Some((start, len)) = held::filled(&event.what) {
            for held in &mut state.held {
                is_filled_twice |= held
                    .buffer
                    .take_if(|it| it.overlaps(start.addr(), len))
                    .is_some();
            }
        }
        let cost = held::cost(op.world, &event.what).filter(|_| may_hold && !is_filled_twice);
        let delay = cost.and_then(|cost| {
            let delay = self.choose(state, event.caller, route.0)?;
            let bytes: usize = state.held.iter().map(|held| held.data.len()).sum();
            (state.held.len() < MOST_HELD && cost <= MOST_BYTES - bytes).then_some(delay)
        });
        if delay.is_none() && state.held.is_empty() {
            return Ok(false);
        }
        let fences = state.streams.entry(route.0).or_default().fences;
        let Some(delay) = delay else {
            state.perform_fenced(op, route, fences);
            state.overtake(state.held.len());
            return Ok(false);
        };
        // SAFETY: as the caller promises.
        let held = unsafe { Held::new(op, event, route, fences, Instant::now() + delay) }?;
        if fences > 0 {
            // It will go by another context, which the fences on this one do not order.
            op.on(route.0)?.quiet_pe(held.pe)?;
        }
        state.held.push(held);
        if state.thread.is_none() {
            state.thread = Some(spawn()?);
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
    fn perform_when_due(&self, op: Op) {
        let mut state = lock(&self.state);
        while !state.is_finished {
            let now = Instant::now();
            state.perform_all(op, |held| held.due <= now);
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
        // A panic there has ended the job.
        let _ = thread.map(JoinHandle::join);
    }
}

impl State {
    /// Performs those that are `wanted`, in the order in which they are due.
    fn perform_all(&mut self, op: Op, wanted: impl Fn(&Held) -> bool) {
        loop {
            let wanted = self
                .held
                .iter()
                .enumerate()
                .filter(|(_, held)| wanted(held));
            let Some((first, _)) = wanted.min_by_key(|(_, held)| held.due) else {
                return;
            };
            self.perform(op, first);
        }
    }

    /// Performs what a fence has put before an operation that followed this many.
    fn perform_fenced(&mut self, op: Op, route: Route, fences: u64) {
        self.perform_all(op, |held| held.route == route && held.fences < fences);
    }

    fn perform(&mut self, op: Op, index: usize) {
        let (later, held) = (self.held.len() - index, &self.held[index]);
        // Those are all earlier in the list.
        self.perform_fenced(op, held.route, held.fences);
        let index = self.held.len() - later;
        let held = self.held.remove(index);
        if held.is_overtaken {
            thread::sleep(held.due.saturating_duration_since(Instant::now()));
        }
        self.overtake(index);
        if let Err(error) = held.perform(op) {
            end_job(super::with_call(&held.event, &error));
        }
    }

    fn overtake(&mut self, count: usize) {
        for held in &mut self.held[..count] {
            held.is_overtaken = true;
        }
    }
}

/// Starts the thread, with every signal blocked so that it takes none of the program's.
fn spawn() -> Result<JoinHandle<()>> {
    let work = || {
        let _ignored = oxshmem_framework::sanitizer::Ignored::begin();
        Routine::new("a delayed operation\0").run(|op| {
            if let Some(checker) = &op.world.observers.checker {
                checker.threads.adopt_this_one();
                checker.delay.perform_when_due(op);
            }
            Ok(())
        });
    };
    // SAFETY: all zeros is a valid set of signals, and this thread's mask is put back.
    let spawned = unsafe {
        let (mut all, mut old) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut old);
        let spawned = thread::Builder::new()
            .name("oxshmem-delay".into())
            .spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const old, std::ptr::null_mut());
        spawned
    };
    spawned.map_err(|error| Error::failed(error).context("cannot start check mode's thread"))
}
