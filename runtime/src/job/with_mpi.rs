//! Ends a job in which one of MPI and OpenSHMEM has been started as jobs of one.
//!
//! `oshrun` hands over a program that it can see to use MPI. This is for those that it cannot, and
//! for another MPI's launcher.

use std::sync::Once;

use oxshmem_bootstrap::{Bootstrap, launched_by_oshrun, mpi};

use super::exit::{self, end_job};
use super::launcher::Launcher;
use crate::base::{Result, bail, os};

/// Checks now, and again at exit, since MPI may also start after the last finalization.
pub(crate) fn watch(launcher: Launcher) -> Result<()> {
    extern "C" fn at_exit() {
        if exit::takes_part()
            && let Some(launcher) = oxshmem_bootstrap::connected()
            && let Err(error) = check(launcher)
        {
            end_job(error);
        }
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| os::at_exit(at_exit));
    check(launcher.link)
}

pub(crate) fn check(launcher: &dyn Bootstrap) -> Result<()> {
    if launcher.joined_after().is_some() {
        return Ok(());
    }
    let pes = launcher.size();
    let ranks = match launched_by_oshrun() {
        // No MPI can talk to it, so there is no need to ask one, which may have finalized.
        true => mpi::was_initialized().then_some(1),
        false => mpi::world_size(),
    };
    match ranks {
        Some(ranks) if ranks != pes && ranks.min(pes) == 1 => bail!(
            "MPI sees a job of {ranks} and OpenSHMEM one of {pes}; start the program with the \
             launcher of the MPI that it uses, such as mpirun"
        ),
        _ => Ok(()),
    }
}
