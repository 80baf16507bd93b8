//! The beginning and the end of a PE.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};

use super::Routine;
pub use crate::world::ThreadLevel;
use crate::{descriptors, exit, memory, world};

/// They outlive finalization, since programs print them in their last lines. -1 before.
static PE: AtomicI32 = AtomicI32::new(-1);
static N_PES: AtomicI32 = AtomicI32::new(-1);

/// Does early, and once, what is safe only before the program has threads.
pub fn prepare() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if !IS_DONE.swap(true, Relaxed) {
        descriptors::reserve_standard();
        let _ = std::panic::catch_unwind(memory::statics::move_if_safe);
    }
}

pub fn register_fork_handlers() {
    memory::fork::register_handlers();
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

/// Returns the level provided.
pub fn initialize(routine: Routine, level: ThreadLevel) -> ThreadLevel {
    routine.guard(|| {
        let provided = world::initialize(routine, level)?;
        let world = world::current()?;
        PE.store(world.pe as i32, Relaxed);
        N_PES.store(world.n_pes as i32, Relaxed);
        Ok(provided)
    })
}

pub unsafe fn finalize(routine: Routine) {
    // SAFETY: the standard forbids other calls during and after the last finalization.
    routine.guard(|| unsafe { world::finalize(routine) });
}

pub fn is_initialized() -> bool {
    world::get().is_some()
}

pub fn thread_level(routine: Routine) -> ThreadLevel {
    routine.run(|op| Ok(op.world.thread_level))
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
    routine.guard(|| -> oxshmem_framework::Result<_> { exit::globally(status) })
}
