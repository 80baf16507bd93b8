//! How a PE waits: it spins, then yields its CPU, then sleeps. It knows nothing of what is awaited,
//! and is given hooks to make progress and to look at a wait that has stalled.

mod alone;
mod interrupt;
mod yielding;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{hint, thread};

use oxshmem_bootstrap::Notices;
use oxshmem_framework::{Extension, Traffic};

use self::alone::Usage;
pub use self::interrupt::interruptible;
use crate::base::{Chain, Error, Result, bail, os};
use crate::job::{Job, Records, exit};

/// Short, because it also covers a wake-up that raced with the sleeper's arrival: see [`wake`].
const FIRST_SLEEP: Duration = Duration::from_micros(50);
/// Plain stores, NICs and GPUs wake nobody.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// With a wake-up to come, a sleeper only has to look for news from the launcher.
const LONGEST_SLEEP_ON_FUTEX: Duration = Duration::from_millis(10);
/// How many times as long a thread yields if it has a CPU to itself.
const PATIENCE: u32 = 40;

/// A word that can be slept on.
pub(crate) trait FutexWord {
    /// Of the 32 bits that change with every increment.
    fn address(&self) -> usize;
}

impl FutexWord for AtomicU32 {
    fn address(&self) -> usize {
        self.as_ptr().addr()
    }
}

impl FutexWord for AtomicU64 {
    fn address(&self) -> usize {
        self.as_ptr().addr() + 4 * usize::from(cfg!(target_endian = "big"))
    }
}

/// A word that a PE of this node will change and then [`wake`], as it was last seen.
#[derive(Clone, Copy)]
pub(crate) struct Futex<'a> {
    address: usize,
    seen: u32,
    sleepers: &'a AtomicU32,
}

impl<'a> Futex<'a> {
    /// `sleepers` is the count that the waker looks at.
    pub fn new(word: &impl FutexWord, seen: u32, sleepers: &'a AtomicU32) -> Self {
        let address = word.address();
        Self {
            address,
            seen,
            sleepers,
        }
    }
}

/// Wakes whoever sleeps on `word`, which the caller has just changed.
///
/// A fence between that store and this load would slow every barrier. Without it a PE that is just
/// falling asleep can be missed, which costs it one [`FIRST_SLEEP`].
#[inline(always)]
pub(crate) fn wake(word: &impl FutexWord, sleepers: &AtomicU32) {
    if sleepers.load(Relaxed) != 0 {
        os::futex_wake(word.address());
    }
}

/// Called before each sleep of one wait, which its error ends. It is dropped when the wait is over.
pub(crate) type Stall = Box<dyn FnMut(&Notices) -> Result<()>>;

/// Looks for the reason why a wait may never end.
pub(crate) trait StallHook: Send + Sync {
    /// `awaited` is the PE that has to act, if that is known.
    fn begin(self: Arc<Self>, awaited: Option<u32>) -> Option<Stall>;
}

thread_local!(static CANCEL: RefCell<Option<Rc<dyn Fn() -> bool>>> = const { RefCell::new(None) });

/// Runs `body`, whose waits fail with `Cause::Cancelled` once `is_cancelled` says so.
pub(crate) fn cancellable<T>(
    is_cancelled: impl Fn() -> bool + 'static,
    body: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let outer = CANCEL.replace(Some(Rc::new(is_cancelled)));
    let outcome = body();
    CANCEL.set(outer);
    outcome
}

/// How this PE waits.
pub(crate) struct Waits {
    /// Tests before anything is set up. At least 1.
    polls: u32,
    spins: u32,
    /// A yield is a system call, during which a change is not seen.
    spins_between_yields: u32,
    /// `None` if there are no components to move along.
    progress: Option<fn() -> Result<()>>,
    hooks: Chain<Weak<dyn StallHook>>,
    pub records: Records,
    job: Arc<Job>,
}

impl Waits {
    pub fn new(job: Arc<Job>, records: Records, progress: Option<fn() -> Result<()>>) -> Self {
        const POLLS: u32 = 500;
        // A progress thread needs no CPU of its own, since it rests while its PE polls.
        let has_network = job.components.transport().offers.progress_thread;
        let spins = match job.params.wait_spins.get() as u32 {
            _ if job.node.pes_per_cpu > 1 => 0,
            // A poll of a network is dearer, and may be a system call. These outlast a round trip.
            spins if has_network => spins / 25,
            spins => spins,
        };
        // The thread that is awaited may need this very CPU.
        let shares_cpu = job.has_threads && !has_network;
        Self {
            polls: progress.map_or(spins.clamp(1, POLLS), |_| 1),
            spins: if shares_cpu { spins / 10 } else { spins },
            spins_between_yields: if has_network || shares_cpu {
                0
            } else {
                spins.min(POLLS)
            },
            progress,
            hooks: Chain::new(),
            records,
            job,
        }
    }

    pub fn add_hook(&self, hook: &Arc<impl StallHook + 'static>) {
        let hook = Arc::downgrade(hook);
        self.hooks.push(hook);
    }

    pub fn polls(&self) -> u32 {
        self.polls
    }

    /// How many are asleep until the PE of this rank in the node wakes them.
    #[inline]
    pub fn sleepers(&self, node_rank: usize) -> &AtomicU32 {
        &self.records[node_rank].sleepers
    }

    /// Tests `ready` for as long as a running PE may take to answer. It is the part of a wait that
    /// decides latency, so it sets nothing up. Without the pause, the processor would have many
    /// loads under way to undo when the word changes.
    #[inline(always)]
    pub fn poll<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        ready().or_else(|| {
            (1..self.polls).find_map(|_| {
                hint::spin_loop();
                ready()
            })
        })
    }

    /// Waits until `ready` gives a value or an error. Nobody wakes this wait.
    #[inline]
    pub fn until<T>(
        &self,
        awaited: Option<u32>,
        mut ready: impl FnMut() -> Option<Result<T>>,
    ) -> Result<T> {
        if let Some(outcome) = self.poll(&mut ready) {
            return outcome;
        }
        let mut waiter = self.waiter(awaited);
        loop {
            match ready() {
                Some(outcome) => return outcome,
                None => waiter.pause(None)?,
            }
        }
    }

    /// The same for a PE that is known to be about to act. A thread that has learnt not to yield
    /// would sleep at once, and then two PEs that take turns would each always find the other asleep.
    pub fn until_soon<T>(
        &self,
        awaited: Option<u32>,
        mut ready: impl FnMut() -> Option<Result<T>>,
    ) -> Result<T> {
        let start = Instant::now();
        while self.spins > 0 && start.elapsed() < 4 * FIRST_SLEEP {
            if let Some(outcome) = self.poll(&mut ready) {
                return outcome;
            }
            self.progress()?;
        }
        self.until(awaited, ready)
    }

    /// `awaited` is the PE that has to act, if that is known.
    #[inline]
    pub fn waiter(&self, awaited: Option<u32>) -> Waiter<'_> {
        Waiter {
            waits: self,
            awaited,
            is_for_service: false,
            spins_left: self.spins,
            yielding: None,
            next_sleep: FIRST_SLEEP,
            traffic_seen: 0,
            counted_in: None,
            stalls: None,
        }
    }

    /// For a service thread of `pe`. That answers whatever its program does, and may need this CPU.
    /// The caller need not be a thread that may use the default context, so no hook is called.
    pub fn service_waiter(&self, pe: u32) -> Waiter<'_> {
        let mut waiter = self.waiter(Some(pe));
        (waiter.is_for_service, waiter.spins_left) = (true, 0);
        waiter
    }

    #[inline(always)]
    pub fn progress(&self) -> Result<()> {
        self.progress.map_or(Ok(()), |progress| progress())
    }

    /// After a failed test: the program is probably polling, and must not starve those it awaits.
    pub fn idle(&self) -> Result<()> {
        self.progress()?;
        if self.job.node.pes_per_cpu > 1 {
            thread::yield_now();
        }
        Ok(())
    }

    /// Rises while other PEs keep this one's transport busy.
    fn traffic(&self) -> Result<u64> {
        let handle = self
            .job
            .components
            .transport()
            .spml
            .extension(Traffic::ID)?;
        let traffic = handle.and_then(|handle| handle.open::<Traffic>());
        Ok(traffic.map_or(0, |traffic| traffic.0.load(Relaxed)))
    }
}

#[derive(Clone, Copy)]
struct Yielding {
    since: Instant,
    length: Duration,
    usage: Option<Usage>,
}

/// One wait in progress. The caller tests its condition and pauses, in a loop.
pub(crate) struct Waiter<'a> {
    waits: &'a Waits,
    awaited: Option<u32>,
    is_for_service: bool,
    spins_left: u32,
    yielding: Option<Yielding>,
    next_sleep: Duration,
    traffic_seen: u64,
    counted_in: Option<&'a AtomicU32>,
    /// From the first sleep on.
    stalls: Option<Vec<Stall>>,
}

impl<'a> Waiter<'a> {
    #[inline(always)]
    pub fn pause(&mut self, futex: Option<Futex<'a>>) -> Result<()> {
        if !self.is_for_service {
            self.waits.progress()?;
        }
        if self.spins_left == 0 {
            return self.give_way(futex);
        }
        self.spins_left -= 1;
        hint::spin_loop();
        Ok(())
    }

    #[inline(never)]
    fn give_way(&mut self, futex: Option<Futex<'a>>) -> Result<()> {
        let (waits, now) = (self.waits, Instant::now());
        // In an exit handler the thread's storage may be gone.
        let cancel = CANCEL
            .try_with(|cancel| cancel.borrow().clone())
            .ok()
            .flatten();
        if cancel.as_ref().is_some_and(|is_cancelled| is_cancelled()) {
            return Err(Error::cancelled("the wait was cancelled", self.awaited));
        }
        if waits.progress.is_some() && !self.is_for_service {
            let traffic = waits.traffic()?;
            if std::mem::replace(&mut self.traffic_seen, traffic) != traffic {
                self.spins_left = waits.spins;
                (self.yielding, self.next_sleep) = (None, FIRST_SLEEP);
                if self.spins_left > 0 {
                    return Ok(());
                }
            }
        }
        let (node, wait_yield) = (&waits.job.node, waits.job.params.wait_yield);
        let yielding = self.yielding.get_or_insert_with(|| Yielding {
            since: now,
            length: wait_yield,
            usage: Usage::begin(node),
        });
        let waited = now - yielding.since;
        if waited < yielding.length && yielding::try_yield(now) {
            if !self.is_for_service {
                self.spins_left = waits.spins_between_yields;
            }
            return Ok(());
        }

        interrupt::check()?;
        let notices = exit::notices(waits.job.launcher.link, self.awaited)?;
        if self.is_for_service {
            if self
                .awaited
                .is_some_and(|pe| notices.departed.contains(&pe))
            {
                bail!("it exited without calling shmem_finalize");
            }
        } else if cancel.is_none() {
            // One that can be cancelled does not need anyone to act.
            let hooks = waits.hooks.iter().filter_map(Weak::upgrade);
            let begin = || hooks.filter_map(|hook| hook.begin(self.awaited)).collect();
            for stall in self.stalls.get_or_insert_with(begin) {
                stall(&notices)?;
            }
        }
        let is_patient = (yielding.length..wait_yield.saturating_mul(PATIENCE)).contains(&waited);
        match is_patient
            && yielding
                .usage
                .is_some_and(|it| it.shows_no_rival(waited, node))
        {
            // In place of a sleep, so that the checks above come as often.
            true => yielding.length = waited + LONGEST_SLEEP,
            false => self.sleep(futex),
        }
        Ok(())
    }

    fn sleep(&mut self, futex: Option<Futex<'a>>) {
        let Some(Futex {
            address,
            seen,
            sleepers,
        }) = futex
        else {
            thread::sleep(self.next_sleep);
            return self.next_sleep = LONGEST_SLEEP.min(self.next_sleep * 2);
        };
        if self.counted_in.replace(sleepers).is_none() {
            sleepers.fetch_add(1, SeqCst);
        }
        os::futex_wait(address, seen, Some(self.next_sleep));
        self.next_sleep = LONGEST_SLEEP_ON_FUTEX.min(self.next_sleep * 2);
    }
}

impl Drop for Waiter<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(sleepers) = self.counted_in {
            sleepers.fetch_sub(1, Relaxed);
        }
    }
}
