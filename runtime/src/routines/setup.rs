//! The beginning and the end of a PE.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Arc, Mutex};

pub use oxshmem_bootstrap::mpi::Communicator;
pub use oxshmem_bootstrap::{ID_BYTES, UniqueId};

use super::comm;
use super::extensions::handles::Handles;
use super::kernels::live;
use super::library::{LIBRARY, Library, QUICK_TEAM, library};
pub use crate::base::params::size_in;
use crate::base::{Result, Routine, Unused, bail, lock, os};
pub use crate::job::ThreadLevel;
pub use crate::job::joining::Rendezvous;
use crate::job::{Settings, exit, joining, with_mpi};
use crate::memory::{fast, fork, statics};
use crate::observe::{self, Observers, Together, Wanted};
use crate::world::World;

/// They outlive finalization, since programs print them in their last lines. -1 before.
static PE: AtomicI32 = AtomicI32::new(-1);
static N_PES: AtomicI32 = AtomicI32::new(-1);
/// Initializations that no finalization has matched yet.
pub(super) static DEPTH: Mutex<usize> = Mutex::new(0);

/// Does early, and once, what is safe only before the program has threads.
pub fn prepare() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.swap(true, Relaxed) {
        os::reserve_standard_descriptors();
        let _ = std::panic::catch_unwind(statics::move_if_safe);
    }
}

pub fn register_fork_handlers() {
    fork::register_handlers();
}

/// Leaves the variables alone: a Rust program's are not symmetric.
pub(crate) fn forgo_variables() {
    statics::forgo();
}

/// Under a launcher, which may end this process, keeps the program's output from being lost then.
pub fn keep_output() {
    if oxshmem_bootstrap::is_launched() {
        exit::keep_streams();
    }
    if oxshmem_bootstrap::launched_by_oshrun() {
        oxshmem_bootstrap::streams::buffer_output_by_line();
    }
}

/// Collective, unless the library is initialized already. Returns the level provided.
pub fn initialize(routine: Routine, level: ThreadLevel) -> ThreadLevel {
    routine.guard(|| initialize_with(routine, level, Vec::new(), None))
}

/// The same in a job that has no launcher.
pub fn initialize_in(
    routine: Routine,
    level: ThreadLevel,
    job: Rendezvous<'_>,
) -> Result<ThreadLevel> {
    initialize_with(routine, level, Vec::new(), Some(job))
}

/// Names a new job, which this process serves whether or not it joins.
pub fn new_id() -> Result<UniqueId> {
    new_id_with(Vec::new())
}

/// `parameters` count as if they came before the launcher's `--mca` options.
pub fn new_id_with(parameters: Vec<(String, String)>) -> Result<UniqueId> {
    joining::new_id(&Settings::read(parameters)?)
}

/// It returns the errors that come before the job has formed.
pub fn initialize_with(
    routine: Routine,
    level: ThreadLevel,
    parameters: Vec<(String, String)>,
    job: Option<Rendezvous<'_>>,
) -> Result<ThreadLevel> {
    let mut depth = lock(&DEPTH);
    if *depth == 0 {
        os::reserve_standard_descriptors();
        let settings = Settings::read(parameters)?;
        job.map_or(Ok(()), |job| joining::join(&settings, job, &|| false))?;
        routine.guard(|| start(settings, level));
    } else if job.is_some() && !exit::takes_part() {
        bail!(
            "this process was forked from a PE: fork before initialization, or after finalization"
        );
    }
    *depth += 1;
    Ok(library()?.job.thread_level)
}

pub(super) fn start(settings: Settings, level: ThreadLevel) -> Result<()> {
    static STARTS: AtomicUsize = AtomicUsize::new(0);
    let wanted = Wanted::by(&settings);
    let observation = wanted.observation;
    let world = Arc::new(World::start(settings, level, observation)?);
    if !exit::hosted::is_hosted() {
        exit::show_stacks();
    }
    PE.store(world.job.pe as i32, Relaxed);
    N_PES.store(world.job.n_pes as i32, Relaxed);
    if fast::is_open() {
        QUICK_TEAM.set(world.teams.world.clone());
    }
    LIBRARY.set(Arc::new(Library {
        observers: Observers::start(wanted, &world)?,
        handles: Mutex::new(Handles::new(STARTS.fetch_add(1, Relaxed) + 1)),
        device_contexts: Mutex::default(),
        communicators: Mutex::default(),
        world,
    }));
    observe::set_on(observation.sees_every_call);
    Ok(())
}

/// Collective. One finalization too many does nothing. The last one needs the library to be `unused`.
pub fn finalize(routine: Routine, unused: Unused) {
    routine.guard(|| try_finalize(routine, unused));
}

pub(super) fn try_finalize(routine: Routine, unused: Unused) -> Result<()> {
    if !exit::takes_part() {
        return Ok(());
    }
    let mut depth = lock(&DEPTH);
    let Some(library) = LIBRARY.get() else {
        return Ok(());
    };
    let what = || Together::Finalize.over_job();
    *depth -= 1;
    if *depth > 0 {
        routine.observe(what, |library| library.barrier_all());
        return Ok(());
    }
    with_mpi::check(library.job.launcher.link)?;
    if library.observers.are_job_wide() {
        routine.observe(what, |library| library.presence.await_finalization());
    }
    comm::stop_all(library);
    library.observers.finish(library)?;
    library.memory.kinds.settle();
    live::end_all(library)?;
    // What a space still needs lives on in that space.
    let handles = std::mem::replace(&mut *lock(&library.handles), Handles::new(0));
    drop(handles);
    let spaces = library.leave(unused)?;

    observe::set_on(true);
    QUICK_TEAM.take(unused);
    let world = LIBRARY.take(unused).map(|library| library.world.clone());
    match world.and_then(Arc::into_inner) {
        Some(world) => world.close(spaces, unused),
        None => bail!("another thread is still in the library"),
    }
}

pub fn is_initialized() -> bool {
    LIBRARY.get().is_some()
}

/// False once the job is ending, and in a PE's child.
pub fn takes_part() -> bool {
    exit::takes_part()
}

pub fn will_outlast_a_finalization() -> bool {
    *lock(&DEPTH) > 1
}

/// In ascending order.
pub fn node_pes(routine: Routine) -> Vec<i32> {
    routine.run(|library| Ok(library.job.node.pes.iter().map(|&pe| pe as i32).collect()))
}

pub fn thread_level(routine: Routine) -> ThreadLevel {
    routine.run(|library| Ok(library.job.thread_level))
}

#[inline(always)]
pub fn pe(routine: Routine) -> i32 {
    known(routine, &PE)
}

#[inline(always)]
pub fn n_pes(routine: Routine) -> i32 {
    known(routine, &N_PES)
}

#[inline(always)]
fn known(routine: Routine, number: &AtomicI32) -> i32 {
    #[cold]
    #[inline(never)]
    extern "C" fn before_initialization(routine: Routine) -> i32 {
        routine.run(|_| Ok(-1))
    }
    match number.load(Relaxed) {
        ..0 => before_initialization(routine),
        number => number,
    }
}

pub fn global_exit(routine: Routine, status: i32) -> ! {
    routine.guard(|| -> Result<_> { exit::globally(status) })
}
