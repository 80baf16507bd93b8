//! How a PE waits: it spins, then yields its CPU, then sleeps.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};
use std::{hint, thread};

use oxshmem_framework::{Extension, Result, Traffic};
use rustix::thread::futex;

use crate::check::Stall;
use crate::config::RuntimeParams;
use crate::exit;
use crate::failure::Op;
use crate::world::World;

/// Short, because it also covers a wake-up that raced with the sleeper's arrival: see [`ring`].
const FIRST_SLEEP: Duration = Duration::from_micros(50);
/// Plain stores, NICs and GPUs wake nobody.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// With a wake-up to come, a sleeper only has to look for news from the launcher.
const LONGEST_SLEEP_ON_BELL: Duration = Duration::from_millis(10);

/// A word that a PE of this node will change and then [`ring`].
#[derive(Clone, Copy)]
pub(crate) struct Bell<'a> {
    pub word: &'a AtomicU32,
    pub last_seen: u32,
    /// The count of those who sleep on that PE's bells.
    pub sleepers: &'a AtomicU32,
}

/// The half of `word` that changes with every increment. Only the kernel reads through it.
pub(crate) fn low_half(word: &AtomicU64) -> &AtomicU32 {
    let half = usize::from(cfg!(target_endian = "big"));
    // SAFETY: it is within the word, and aligned.
    unsafe { AtomicU32::from_ptr(word.as_ptr().cast::<u32>().add(half)) }
}

/// Wakes whoever sleeps on `word`, which the caller has just changed.
///
/// A fence between that store and this load would slow every barrier. Without it a PE that is just
/// falling asleep can be missed, which costs it one [`FIRST_SLEEP`].
#[inline(always)]
pub(crate) fn ring(word: &AtomicU32, own_sleepers: &AtomicU32) {
    if own_sleepers.load(Relaxed) != 0 {
        let _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
    }
}

/// One wait in progress. The caller tests its condition and pauses, in a loop.
pub(crate) struct Waiter<'a> {
    op: Op,
    /// The PE that has to act, if known.
    awaited: Option<u32>,
    spins_left: u32,
    yielding_since: Option<Instant>,
    next_sleep: Duration,
    traffic_seen: u64,
    counted_in: Option<&'a AtomicU32>,
    lookout: exit::Lookout,
    /// In check mode, from the first sleep on.
    stall: Option<Stall>,
}

impl<'a> Waiter<'a> {
    #[inline]
    pub fn new(op: Op, awaited: Option<u32>) -> Self {
        Self {
            op,
            awaited,
            spins_left: op.world.patience.spins,
            yielding_since: None,
            next_sleep: FIRST_SLEEP,
            traffic_seen: 0,
            counted_in: None,
            lookout: exit::Lookout::default(),
            stall: None,
        }
    }

    #[inline(always)]
    pub fn pause(&mut self, bell: Option<Bell<'a>>) -> Result<()> {
        self.op.world.progress()?;
        if self.spins_left == 0 {
            return self.give_way(bell);
        }
        self.spins_left -= 1;
        hint::spin_loop();
        Ok(())
    }

    #[inline(never)]
    fn give_way(&mut self, bell: Option<Bell<'a>>) -> Result<()> {
        let now = Instant::now();
        let traffic = self.op.world.traffic()?;
        if std::mem::replace(&mut self.traffic_seen, traffic) != traffic {
            self.spins_left = self.op.world.patience.spins;
            (self.yielding_since, self.next_sleep) = (None, FIRST_SLEEP);
            if self.spins_left > 0 {
                return Ok(());
            }
        }
        let waited = now - *self.yielding_since.get_or_insert(now);
        if waited < self.op.world.patience.yielding && crate::yielding::try_yield(now) {
            return Ok(());
        }
        self.heed_launcher()?;
        match (&self.stall, &self.op.world.observers.checker) {
            (Some(stall), _) => stall.goes_on()?,
            (None, Some(checker)) => self.stall = checker.stall(self.op, self.awaited),
            (None, None) => {}
        }
        let longest = match bell {
            Some(bell) => {
                self.sleep_on(bell);
                LONGEST_SLEEP_ON_BELL
            }
            None => {
                thread::sleep(self.next_sleep);
                LONGEST_SLEEP
            }
        };
        self.next_sleep = longest.min(self.next_sleep * 2);
        Ok(())
    }

    fn sleep_on(&mut self, bell: Bell<'a>) {
        self.counted_in.get_or_insert_with(|| {
            bell.sleepers.fetch_add(1, SeqCst);
            bell.sleepers
        });
        let timeout = futex::Timespec {
            tv_sec: 0,
            tv_nsec: self.next_sleep.subsec_nanos().into(),
        };
        // Woken, timed out or interrupted: the caller tests its condition either way.
        let _ = futex::wait(
            bell.word,
            futex::Flags::empty(),
            bell.last_seen,
            Some(&timeout),
        );
    }

    fn heed_launcher(&mut self) -> Result<()> {
        let Op { world, routine } = self.op;
        let notices = exit::heed(world.launcher.link);
        if notices.timed_out {
            let whom = self.awaited.map(|pe| format!(", for PE {pe}"));
            let what = format!("{routine}{}", whom.unwrap_or_default());
            world.launcher.link.describe_wait(&what);
        }
        self.lookout.check(self.op, self.awaited, &notices)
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

/// Polls `ready` for as long as a running PE may take to answer. It is the part of a wait that
/// decides latency, so it sets nothing up. Without the pause, the processor would have many loads
/// under way to undo when the word changes.
#[inline(always)]
pub(crate) fn glance<T>(world: &World, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
    ready().or_else(|| {
        (1..world.patience.glances).find_map(|_| {
            hint::spin_loop();
            ready()
        })
    })
}

/// How long a wait stays in each phase.
pub(crate) struct Patience {
    /// At least 1.
    pub glances: u32,
    pub spins: u32,
    pub yielding: Duration,
    /// On this node, rounded up.
    pub pes_per_cpu: u32,
}

impl Patience {
    /// `is_bare` if a waiting PE has no components to move along.
    pub fn new(
        params: &RuntimeParams,
        pes_per_cpu: u32,
        has_threads: bool,
        has_network: bool,
        is_bare: bool,
    ) -> Self {
        const GLANCES: u32 = 500;
        let spins = match params.wait_spins.get() as u32 {
            _ if pes_per_cpu > 1 => 0,
            // A poll of a network is dearer, and may be a system call. These outlast a round trip.
            spins if has_network => spins / 25,
            spins => spins,
        };
        let glances = if is_bare { spins.clamp(1, GLANCES) } else { 1 };
        // The thread that is awaited may need this very CPU.
        let spins = if has_threads && !has_network {
            spins / 10
        } else {
            spins
        };
        Self {
            glances,
            spins,
            yielding: params.wait_yield,
            pes_per_cpu,
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.pes_per_cpu > 1
    }
}

impl World {
    /// Rises while other PEs keep this one's transport busy.
    fn traffic(&self) -> Result<u64> {
        if self.is_bare {
            return Ok(0);
        }
        let handle = self.components.transport().extension(Traffic::ID)?;
        let traffic = handle.and_then(|handle| handle.open::<Traffic>());
        Ok(traffic.map_or(0, |traffic| traffic.0.load(Relaxed)))
    }

    /// After a failed test: the program is probably polling, and must not starve those it awaits.
    pub(crate) fn idle(&self) -> Result<()> {
        self.progress()?;
        if self.patience.is_crowded() {
            thread::yield_now();
        }
        Ok(())
    }
}

impl Op {
    /// Waits until `ready` gives a value. Nobody wakes this wait.
    #[inline]
    pub fn wait_until<T>(
        self,
        awaited: Option<u32>,
        mut ready: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        if let Some(value) = glance(self.world, &mut ready) {
            return Ok(value);
        }
        let mut waiter = Waiter::new(self, awaited);
        loop {
            if let Some(value) = ready() {
                return Ok(value);
            }
            waiter.pause(None)?;
        }
    }
}
