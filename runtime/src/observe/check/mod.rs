//! Check mode: finds the program's mistakes, and says where they are.

mod agreement;
mod blocks;
mod buffers;
mod deadlock;
mod delay;
mod handles;
mod held;
mod hints;
mod threads;
mod variables;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use self::blocks::Blocks;
use self::buffers::{Completed, Sources};
use self::deadlock::Deadlock;
use self::delay::Delay;
use self::handles::Handles;
pub(super) use self::threads::Threads;
use super::current;
use super::event::{Event, Together, What};
use crate::base::{Error, Result, Routine};
use crate::coll::Operation;
use crate::job::Settings;
use crate::memory::{Local, Symmetric};
use crate::rma::CtxHandle;
use crate::team::Teams;
use crate::world::World;

/// It outlives finalization, for the calls that come too late.
static IS_ASKED_FOR: OnceLock<bool> = OnceLock::new();
/// Stands for a routine that has not described itself.
const UNKNOWN: Routine = Routine::new("a call\0");

pub(super) fn note_asked_for(is_asked_for: bool) {
    IS_ASKED_FOR.get_or_init(|| is_asked_for);
}

pub(super) struct Checker {
    /// Until the last finalization, while other PEs can be read.
    is_running: AtomicBool,
    blocks: Blocks,
    handles: Handles,
    sources: Sources,
    delay: Arc<Delay>,
    threads: Arc<Threads>,
    deadlock: Deadlock,
    world: Arc<World>,
}

impl Checker {
    /// Collective. One seed serves all of a process's initializations.
    pub fn start(world: &Arc<World>, threads: Threads) -> Result<Arc<Self>> {
        static CHOSEN: OnceLock<u64> = OnceLock::new();
        let choose = || {
            let seed = RandomState::new().hash_one(()) % 1_000_000 + 1;
            eprintln!("oxshmem: check mode: to repeat this run, add --mca shmem_check_seed {seed}");
            seed
        };
        let own = match (world.job.pe, world.job.params.check_seed.get() as u64) {
            (0, 0) if !world.job.params.check_delay.is_zero() => *CHOSEN.get_or_init(choose),
            (0, seed) => seed,
            _ => u64::MAX,
        };
        let ([seed], threads) = (world.teams.world.group.least([own])?, Arc::new(threads));
        threads.after_start_up();
        let checker = Arc::new(Self {
            is_running: AtomicBool::new(true),
            blocks: Blocks::default(),
            handles: Handles::default(),
            sources: Sources::default(),
            delay: Delay::new(world, &threads, seed),
            threads,
            deadlock: Deadlock::default(),
            world: world.clone(),
        });
        world.waits.add_hook(&checker);
        Ok(checker)
    }

    pub fn before(&self, event: &Event) -> Result<()> {
        let (world, what) = (&*self.world, &event.what);
        self.blocks.before(world, what)?;
        self.handles.before(world, what)?;
        Completed::by(what).map_or(Ok(()), |completed| self.complete(completed, what.ctx()))?;
        self.delay.order(event);
        let What::Together(who, together) = *what else {
            return Ok(());
        };
        who.with_group(&world.teams, |group| {
            agreement::check(world, group, event, who, together)?;
            if let Together::Move(call) = together
                && let Operation::Collect(len) = call.operation
            {
                self.blocks.access(
                    world,
                    "dest",
                    (call.dest, group.total(len as u64)? as usize),
                )?;
            }
            Ok(())
        })
    }

    fn complete(&self, completed: Completed<'_>, ctx: Option<CtxHandle>) -> Result<()> {
        self.sources.verify(completed)?;
        self.delay
            .complete(completed, ctx.unwrap_or(CtxHandle::DEFAULT));
        Ok(())
    }

    pub fn quiet_pes(&self, ctx: CtxHandle, pes: &[i32]) -> Result<()> {
        self.complete(Completed::Pes(ctx, pes), Some(ctx))
    }

    #[cold]
    pub fn take_over(&self, target: Symmetric<'_>, local: Option<Local<'_>>) -> Result<bool> {
        let event = current::event(UNKNOWN);
        // A device's memory cannot be compared, and its driver may not be free to take a late call.
        let host = local.filter(|local| local.gpu().is_none());
        host.inspect(|&source| self.sources.note(&event, source));
        self.delay.hold(
            &event,
            host,
            target.arena().is_on_host && host.is_some() == local.is_some(),
        )
    }

    pub fn after(&self, event: &Event, result: usize) {
        self.blocks.after(event, result);
        self.handles.after(event, result);
    }

    pub fn finish(&self) {
        self.is_running.store(false, Relaxed);
        self.delay.finish();
    }
}

/// The message for a routine that fails. In check mode it shows the call.
pub(crate) fn report(routine: Routine, error: &Error, teams: Option<&Teams>) -> String {
    let before_initialization = || Some(Settings::read(Vec::new()).ok()?.params.check);
    match IS_ASKED_FOR.get().copied().or_else(before_initialization) {
        Some(true) => held::with_call(&current::event(routine), error, teams),
        _ => format!("{routine}: {error}"),
    }
}
