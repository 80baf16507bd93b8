//! Who drives a worker, and how a caller waits for it.
//!
//! Whichever thread holds a worker's lock drives it: a caller that waits, or the progress thread
//! when no caller does.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use super::lease::Lease;
use super::{Base, Turn, lock};
use crate::Result;

/// A PE that stops polling and starts to compute delays its peers by at most this.
const LEASE: Duration = Duration::from_millis(1);
/// Work that is held back waits at most this long for the program's next call.
const HOLD: Duration = Duration::from_micros(100);
/// A program that polls this often in a row is likely to go on.
const POLLS_PER_LEASE: u32 = 16;
/// Keeps one busy worker from holding up the others.
const EVENTS_PER_TURN: usize = 64;
/// Only a safety net: whoever sees an event wakes the sleepers.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);
/// How soon the progress thread returns to a worker that is [blocked](Locked::block).
const RETRY: Duration = Duration::from_millis(1);

/// The base's part of a [`Worker`]: the lock around its state `S`, and who is waiting for it.
pub struct Driver<S> {
    pub(super) base: Arc<Base>,
    pub(super) channels: AtomicU32,
    /// With the count of the program's polls.
    state: Mutex<(S, u32)>,
    /// Threads blocked on the lock. Pollers stand back for them.
    queued: AtomicU32,
    event: Condvar,
    sleepers: AtomicU32,
    lease: Lease,
    hold: Lease,
    /// The progress thread is waiting for the worker's events.
    is_watched: AtomicBool,
    is_blocked: AtomicBool,
}

impl<S> Driver<S> {
    /// Puts `state` under the lock.
    pub fn new(base: &Arc<Base>, state: S) -> Result<Self> {
        Ok(Self {
            base: base.clone(),
            channels: AtomicU32::new(0),
            state: Mutex::new((state, 0)),
            queued: AtomicU32::new(0),
            event: Condvar::new(),
            sleepers: AtomicU32::new(0),
            lease: Lease::new(LEASE)?,
            hold: Lease::new(HOLD)?,
            is_watched: AtomicBool::new(false),
            is_blocked: AtomicBool::new(false),
        })
    }

    /// Keeps the progress thread away for a while. Says if the lease has been renewed.
    fn claim(&self) -> bool {
        let renewed = self.lease.renew();
        // The kernel would wake the thread for every packet, only to find it taken.
        if renewed && self.is_watched.load(SeqCst) {
            self.base.wake();
        }
        renewed
    }
}

/// What a library has one thread at a time poll, such as a completion queue and its connections.
pub trait Worker: Sized {
    /// What its lock guards.
    type State;

    /// The one that it was made with.
    fn driver(&self) -> &Driver<Self::State>;

    /// Handles some events, and says if there were any. It is not called after a failure.
    fn progress(locked: &mut Locked<'_, Self>) -> Result<bool>;

    /// Has the next event end the progress thread's sleep. False means that one has come already.
    fn arm(locked: &mut Locked<'_, Self>, turn: &mut Turn) -> Result<bool>;

    /// False while the device finishes its work unaided. Call [`Base::wake`] when that ends.
    fn needs_polling(&self) -> bool {
        true
    }

    /// Whether [`Locked::block`] may wait for peers.
    fn may_block(&self) -> bool {
        false
    }

    /// The worker that peers talk to, if it is another and a waiting caller should drive it too.
    fn listener(&self) -> Option<&Self> {
        None
    }

    /// Takes its lock.
    #[inline]
    fn lock(&self) -> Locked<'_, Self> {
        Locked::attempt(self).unwrap_or_else(|| {
            self.driver().queued.fetch_add(1, Relaxed);
            let (worker, state) = (self, lock(&self.driver().state));
            self.driver().queued.fetch_sub(1, Relaxed);
            Locked { worker, state }
        })
    }

    /// For the progress thread, which the peers of a blocked worker may need on another.
    fn lock_unless_blocked(&self) -> Option<Locked<'_, Self>> {
        if !self.may_block() {
            return Some(self.lock());
        }
        self.driver().queued.fetch_add(1, Relaxed);
        let mut locked = Locked::attempt(self);
        while locked.is_none() && !self.driver().is_blocked.load(Relaxed) {
            thread::yield_now();
            locked = Locked::attempt(self);
        }
        self.driver().queued.fetch_sub(1, Relaxed);
        locked
    }

    /// Drives it for a moment, unless another thread is at it. Says if anything happened.
    #[inline(always)]
    fn poll(&self) -> bool {
        self.driver().queued.load(Relaxed) == 0
            && Locked::attempt(self).is_some_and(|mut locked| locked.poll())
    }

    /// Drives it until `done`, which does not take the lock.
    #[inline(always)]
    fn wait(&self, mut done: impl FnMut() -> bool) -> Result<()> {
        let base = &*self.driver().base;
        let (mut waiter, mut is_first) = (base.waiter, true);
        while !done() {
            // Long transfers take few polls, so counting those would let the lease run out.
            if std::mem::take(&mut is_first) {
                self.driver().claim();
            }
            // A thread that was driving the worker may still be writing to the caller's buffers.
            base.check().inspect_err(|_| drop(self.lock()))?;
            if self.poll() || self.listener().is_some_and(Self::poll) {
                waiter = base.waiter;
            } else if waiter.should_sleep {
                let locked = self.lock();
                if done() {
                    break;
                }
                locked.sleep();
            } else {
                waiter.pause();
            }
        }
        Ok(())
    }

    /// Drives it until `attempt` gives a value. Its error is a failure of the transport.
    #[inline]
    fn wait_for<T>(
        &self,
        mut attempt: impl FnMut(&mut Self::State) -> Result<Option<T>>,
    ) -> Result<T> {
        let base = &*self.driver().base;
        let mut waiter = base.waiter;
        loop {
            let mut locked = self.lock();
            base.check()?;
            match attempt(&mut locked) {
                Ok(Some(value)) => return Ok(value),
                Err(error) => base.fail(error),
                Ok(None) if locked.poll() => waiter = base.waiter,
                Ok(None) if waiter.should_sleep => locked.sleep(),
                Ok(None) => {
                    drop(locked);
                    waiter.pause();
                }
            }
        }
    }

    /// The progress thread's turn, which leaves it to a program that polls. Says if it is armed.
    fn serve(&self, turn: &mut Turn) -> Result<bool> {
        let driver = self.driver();
        if driver.hold.has_ended(turn)
            && let Some(mut locked) = self.lock_unless_blocked()
        {
            locked.progress();
        }
        // A sleeper counts itself, gives up the lease and then reads this, so one sees the other.
        driver.is_watched.store(false, SeqCst);
        if let Some(expiry) = driver.lease.expiry() {
            turn.watch(expiry);
            return Ok(false);
        } else if !self.needs_polling() && driver.sleepers.load(SeqCst) == 0 {
            return Ok(false);
        }
        driver.is_watched.store(true, SeqCst);
        for _ in 0..EVENTS_PER_TURN {
            let Some(mut locked) = self.lock_unless_blocked() else {
                turn.within(RETRY);
                return Ok(false);
            };
            if !locked.progress() && Self::arm(&mut locked, turn)? {
                return Ok(true);
            }
        }
        turn.within(Duration::ZERO);
        Ok(false)
    }
}

/// A worker's lock, and through it the state.
pub struct Locked<'a, W: Worker> {
    /// Whose it is.
    pub worker: &'a W,
    state: MutexGuard<'a, (W::State, u32)>,
}

impl<'a, W: Worker> Locked<'a, W> {
    fn attempt(worker: &'a W) -> Option<Self> {
        let state = worker.driver().state.try_lock().ok()?;
        Some(Self { worker, state })
    }

    /// Calls [`Worker::progress`], records its failure, and wakes the callers that sleep.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        let base = &self.worker.driver().base;
        let happened =
            !base.has_failed() && W::progress(self).map_err(|error| base.fail(error)) != Ok(false);
        if happened {
            self.wake_sleepers();
        }
        happened
    }

    fn wake_sleepers(&self) {
        if self.worker.driver().sleepers.load(Relaxed) != 0 {
            self.worker.driver().event.notify_all();
        }
    }

    /// Says if the lease has been renewed.
    fn count_poll(&mut self) -> bool {
        self.state.1 = self.state.1.wrapping_add(1);
        self.state.1.is_multiple_of(POLLS_PER_LEASE) && self.worker.driver().claim()
    }

    #[inline(always)]
    fn poll(&mut self) -> bool {
        self.count_poll();
        self.progress()
    }

    /// Has [`Worker::progress`] called for work that is held back: within about 100 µs if the
    /// program makes no further call, and otherwise a millisecond. `is_first` says that nothing
    /// else has been held since the last such call.
    pub fn progress_soon(&mut self, is_first: bool) {
        if self.count_poll() {
            // The lease keeps the thread away, so its work falls to this caller.
            self.progress();
        } else if is_first || self.state.1.is_multiple_of(POLLS_PER_LEASE) {
            self.worker.driver().hold.renew();
        }
    }

    /// Makes a call in which the library drives the worker itself until peers have answered.
    pub fn block<T>(&self, call: impl FnOnce() -> T) -> T {
        self.worker.driver().is_blocked.store(true, Relaxed);
        let value = call();
        self.worker.driver().is_blocked.store(false, Relaxed);
        self.wake_sleepers();
        value
    }

    /// Leaves the worker to the progress thread until it has seen an event.
    #[cold]
    fn sleep(self) {
        let driver = self.worker.driver();
        driver.sleepers.fetch_add(1, SeqCst);
        driver.lease.give_up();
        if !driver.is_watched.load(SeqCst) {
            driver.base.wake();
        }
        let _woken = driver.event.wait_timeout(self.state, LONGEST_SLEEP);
        driver.sleepers.fetch_sub(1, SeqCst);
    }
}

impl<W: Worker> Deref for Locked<'_, W> {
    type Target = W::State;

    fn deref(&self) -> &W::State {
        &self.state.0
    }
}

impl<W: Worker> DerefMut for Locked<'_, W> {
    fn deref_mut(&mut self) -> &mut W::State {
        &mut self.state.0
    }
}
