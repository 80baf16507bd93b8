//! The state of an initialized PE.

mod startup;

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock};

use oxshmem_framework::{Error, Reach, Result};

use crate::collectives::{Boards, Islands, SwitchPoints};
use crate::context::{Contexts, CtxHandle};
use crate::failure::{Op, Routine};
use crate::kinds::Owner;
use crate::launcher::Launcher;
use crate::mca::Components;
use crate::memory::heap::Heap;
use crate::memory::regions::Regions;
use crate::memory::{Segments, control};
use crate::node::Node;
use crate::observe::{self, Collective, Observers};
use crate::spaces::Spaces;
use crate::team::Teams;
use crate::wait::Patience;
use crate::{direct, exit, extensions, lock, with_mpi};

/// The values are those of `SHMEM_THREAD_*`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[doc(hidden)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

/// Fields are dropped in order: components let go of memory before it is unmapped.
pub(crate) struct World {
    pub pe: u32,
    pub n_pes: u32,
    pub thread_level: ThreadLevel,
    pub launcher: Launcher,
    pub observers: Observers,
    pub patience: Patience,
    pub switch_points: SwitchPoints,
    pub node: Node,
    /// The node's PEs may all load from and store to each other's memory.
    pub is_direct: bool,
    /// Every operation on every PE is granted, so contexts need nothing of the components.
    pub is_bare: bool,
    /// Puts or atomics can reach the node's PEs other than through the transport.
    pub node_has_own_paths: bool,
    pub islands: OnceLock<Islands>,
    pub teams: Teams,
    pub contexts: Contexts,
    pub heap: Heap,
    pub spaces: Spaces,
    pub control: control::Layout,
    pub components: Components,
    pub regions: Regions,
    pub boards: Boards,
    pub segments: Segments,
}

pub(crate) const NOT_INITIALIZED: &str =
    "the library is not initialized: this call is before shmem_init or after shmem_finalize";

static WORLD: AtomicPtr<World> = AtomicPtr::new(ptr::null_mut());
/// Initializations that no finalization has matched yet.
static DEPTH: Mutex<usize> = Mutex::new(0);

/// The reference is good until the last finalization.
#[inline(always)]
pub(crate) fn get() -> Option<&'static World> {
    // SAFETY: it is null or boxed, and whoever finalizes promises that it is not in use.
    unsafe { WORLD.load(Acquire).as_ref() }
}

#[inline(always)]
pub(crate) fn current() -> Result<&'static World> {
    #[cold]
    fn not_initialized() -> Error {
        Error::failed(NOT_INITIALIZED)
    }
    get().ok_or_else(not_initialized)
}

/// Collective, unless the library is initialized already. Returns the level provided.
pub(crate) fn initialize(routine: Routine, level: ThreadLevel) -> Result<ThreadLevel> {
    let mut depth = lock(&DEPTH);
    if *depth == 0 {
        WORLD.store(Box::into_raw(Box::new(World::start(level)?)), Release);
        let world = current()?;
        world.open_default_context()?;
        exit::attach(world)?;
        Op { world, routine }.create_predefined_teams()?;
        world.observers.start(Op { world, routine })?;
        if !observe::is_on() {
            world.open_fast_paths();
        }
    }
    *depth += 1;
    Ok(current()?.thread_level)
}

/// Collective. One finalization too many does nothing.
///
/// # Safety
/// If this is the last, no other thread is in the library or uses its memory afterwards.
pub(crate) unsafe fn finalize(routine: Routine) -> Result<()> {
    if !exit::takes_part() {
        return Ok(());
    }
    let mut depth = lock(&DEPTH);
    let Some(world) = get() else {
        return Ok(());
    };
    let op = Op { world, routine };
    *depth -= 1;
    let what = || Collective::Finalize.over_job();
    if *depth > 0 {
        routine.observe(what, Op::barrier_all);
        return Ok(());
    }
    with_mpi::check(world.launcher.link)?;
    if world.observers.are_job_wide() {
        routine.observe(what, exit::await_finalization);
    }
    world.observers.finish(op)?;
    op.leave()?;
    let launcher = world.launcher;
    // SAFETY: `initialize` boxed it, and the caller promises that it is not in use.
    drop(unsafe { Box::from_raw(WORLD.swap(ptr::null_mut(), Acquire)) });
    launcher.link.set_active(false);
    Ok(())
}

impl World {
    fn open_fast_paths(&self) {
        // Otherwise `polling` has to see the reads.
        let is_plain = CtxHandle::DEFAULT.is_bare() && !self.patience.is_crowded();
        self.segments.open_fast_path(&self.node, is_plain);
        if is_plain {
            direct::open_reads(&self.node.pes);
        }
        if let Some(board) = self
            .teams
            .world()
            .plan
            .board()
            .filter(|_| self.patience.spins > 0)
        {
            // SAFETY: the team lives as long as the segments, which close the table.
            unsafe { direct::open_barrier(board) };
        }
    }
}

impl Op {
    /// On the default context.
    #[inline(never)]
    pub fn quiet(self) -> Result<()> {
        self.on(CtxHandle::DEFAULT)?.quiet()
    }

    #[inline(always)]
    pub fn barrier_all(self) -> Result<()> {
        // In a bare context the barrier's own release and acquire complete everything.
        if !CtxHandle::DEFAULT.is_bare() {
            self.quiet()?;
        }
        self.world.teams.world().sync(self)
    }

    /// Brings the job to where no PE needs anything of this one.
    fn leave(self) -> Result<()> {
        let world = self.world;
        Owner::settle_devices();
        extensions::destroy_all();
        let own_segments = world.spaces.leave_all();
        self.end_device_contexts(None).map_err(Error::failed)?;
        self.destroy_all_contexts()?;
        exit::await_finalization(self)?;
        self.on(CtxHandle::collective())?.quiet()?;
        exit::detach();
        // A network's acknowledgements and goodbyes need both ends, and no barrier over that same
        // network can tell when they are over.
        let is_networked = world.components.transport().reach()? == Reach::Everywhere;
        let meet = || {
            if is_networked {
                world.launcher.fence()
            } else {
                Ok(())
            }
        };
        meet()?;
        world.close_default_context();
        meet()?;
        drop(own_segments);
        Owner::end();
        world.regions.deregister_all(&world.components)
    }
}
