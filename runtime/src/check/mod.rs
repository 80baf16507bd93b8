//! Check mode: finds the program's mistakes, and says where they are.

mod agreement;
mod blocks;
mod buffers;
mod deadlock;
mod delay;
mod handles;
mod held;
mod threads;
mod variables;

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::{Error, Result};
use rustc_hash::FxBuildHasher;

use self::blocks::HeapBlocks;
use self::buffers::Sources;
use self::deadlock::Deadlock;
pub(crate) use self::deadlock::Stall;
use self::delay::Delay;
use self::handles::Handles;
use self::threads::Threads;
use crate::config::RuntimeParams;
use crate::context::CtxHandle;
use crate::failure::{Op, Routine};
use crate::mca;
use crate::observe::{self, Collective, Event, LockAction, Observer, What};
use crate::world::World;

/// It outlives finalization, for the calls that come too late.
static IS_ASKED_FOR: OnceLock<bool> = OnceLock::new();

pub(crate) struct Checker {
    /// 0 to have one chosen.
    seed: u64,
    /// Between start-up and the last finalization, while other PEs can be read.
    is_running: AtomicBool,
    blocks: HeapBlocks,
    handles: Handles,
    sources: Sources,
    delay: Delay,
    threads: Threads,
    deadlock: Deadlock,
}

impl Checker {
    pub fn new(params: &RuntimeParams) -> Option<Self> {
        IS_ASKED_FOR.get_or_init(|| params.check);
        params.check.then(|| Self {
            seed: params.check_seed.get() as u64,
            is_running: AtomicBool::new(false),
            blocks: HeapBlocks::default(),
            handles: Handles::default(),
            sources: Sources::default(),
            delay: Delay::new(params),
            threads: Threads::before_start_up(),
            deadlock: Deadlock::default(),
        })
    }

    /// Whether a thread of its own issues operations, on the collectives' context.
    pub fn has_thread(&self) -> bool {
        self.delay.is_on()
    }

    /// For a wait that is about to sleep.
    pub fn stall(&'static self, op: Op, awaited: Option<u32>) -> Option<Stall> {
        let is_running = self.is_running.load(Relaxed);
        is_running.then(|| Stall::new(op, self, awaited))
    }

    /// Collective. One seed serves all of a process's initializations.
    fn share_seed(&self, op: Op) -> Result<u64> {
        static CHOSEN: OnceLock<u64> = OnceLock::new();
        let choose = || {
            let seed = RandomState::new().hash_one(()) % 1_000_000 + 1;
            eprintln!("oxshmem: check mode: to repeat this run, add --mca shmem_check_seed {seed}");
            seed
        };
        let own = match (op.world.pe, self.seed) {
            (0, 0) if self.delay.is_on() => *CHOSEN.get_or_init(choose),
            (0, seed) => seed,
            _ => u64::MAX,
        };
        Ok(op.world.teams.world().least(op, [own])?[0])
    }
}

/// Whether buffers may be on a device, where they cannot be copied or compared.
fn has_other_memory(world: &World) -> bool {
    world.spaces.are_in_use()
}

impl Observer for Checker {
    fn start(&self, op: Op) -> Result<()> {
        self.delay.set_seed(self.share_seed(op)?, op.world.pe);
        self.threads.after_start_up();
        self.is_running.store(true, Relaxed);
        Ok(())
    }

    fn before(&self, op: Op, event: &Event) -> Result<()> {
        let what = &event.what;
        self.blocks.before(op.world, what)?;
        self.handles.before(op.world, what)?;
        // SAFETY: the call is in progress.
        let completed = unsafe { Completed::by(what) };
        match completed {
            Some(_) if has_other_memory(op.world) => self.sources.forget(),
            Some(completed) => self.sources.verify(completed)?,
            None => {}
        }
        self.delay.before(op, what, completed);
        match *what {
            What::Collective(who, collective) => who.as_group(op, |group| {
                agreement::check(op, group, event, who, collective)?;
                if let Collective::Collect {
                    dest,
                    len,
                    is_fixed: false,
                    ..
                } = collective
                {
                    let total = group.total(len as u64)? as usize;
                    self.blocks.access(op.world, "dest", dest.addr(), total)?;
                }
                Ok(())
            }),
            _ => Ok(()),
        }
    }

    fn takes_over(&self, op: Op, event: &Event) -> Result<bool> {
        // SAFETY: the call is in progress.
        unsafe { self.delay.hold(op, event, !has_other_memory(op.world)) }
    }

    fn after(&self, op: Op, event: &Event, result: usize) -> Result<()> {
        self.blocks.after(event, result);
        self.handles.after(event, result);
        if !has_other_memory(op.world) {
            // SAFETY: all memory is the host's.
            unsafe { self.sources.note(event) };
        }
        Ok(())
    }

    fn finish(&self, _: Op) -> Result<()> {
        self.is_running.store(false, Relaxed);
        self.delay.finish();
        Ok(())
    }
}

/// The operations that a call completes. To count too many only lets a mistake through.
#[derive(Clone, Copy)]
enum Completed<'a> {
    All,
    Context(CtxHandle),
    Pes(CtxHandle, &'a [i32]),
}

impl<'a> Completed<'a> {
    /// # Safety
    /// The call is in progress.
    unsafe fn by(what: &'a What) -> Option<Self> {
        use Collective::{Allocate, Barrier, DestroyTeam, Finalize, Free, Reallocate};
        Some(match *what {
            What::Quiet(ctx) | What::DestroyContext(ctx) => Self::Context(ctx),
            // SAFETY: the array is valid during the call.
            What::QuietPes(ctx, pes) => Self::Pes(ctx, unsafe { &*pes }),
            What::Lock(LockAction::Clear, _) | What::Collective(_, Barrier | Allocate { .. }) => {
                Self::Context(CtxHandle::DEFAULT)
            }
            What::Collective(_, Free { .. } | Reallocate { .. } | DestroyTeam | Finalize) => {
                Self::All
            }
            _ => return None,
        })
    }

    /// `pe` is as the context numbers it.
    fn includes(self, ctx: CtxHandle, pe: i32) -> bool {
        match self {
            Self::All => true,
            Self::Context(completed) => completed == ctx,
            Self::Pes(completed, pes) => completed == ctx && pes.contains(&pe),
        }
    }
}

/// The same on every PE.
fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// The message for a routine that fails. In check mode it shows the call.
pub(crate) fn report(routine: Routine, error: &Error) -> String {
    let before_initialization = || {
        let registry = mca::registry(&mca::own_launch()).ok()?;
        let params: RuntimeParams = registry.settings().read("shmem").ok()?;
        Some(params.check)
    };
    match IS_ASKED_FOR.get().copied().or_else(before_initialization) {
        Some(true) => with_call(&observe::current_event(routine), error),
        _ => format!("{routine}: {error}"),
    }
}

fn with_call(event: &Event, error: &Error) -> String {
    let text = format!("{}: {error}", event.routine);
    // A report of several lines shows each PE's call already.
    match text.contains("\n  PE ") {
        true => text,
        false => format!("{text}; in {event}"),
    }
}
