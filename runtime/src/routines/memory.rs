//! The symmetric heap, and the addresses of other PEs' memory. An address of 0 is NULL.

use super::library::{LIBRARY, Library};
use crate::base::{Result, Routine};
use crate::job::exit;
use crate::memory::fast::{Gate, Target};
use crate::memory::{Access, HEAP, STATICS};
use crate::observe::{Together, What};
use crate::team::{self, TeamHandle, Wanted};

/// 0 on every PE if `len` is 0, `align` is no power of two, or the memory cannot be had.
pub fn allocate(routine: Routine, len: usize, align: usize, zeroed: bool) -> usize {
    if len == 0 || !align.is_power_of_two() {
        return 0;
    }
    let what = || Together::Allocate { len, align }.over_job();
    routine.observe_result(
        what,
        |&block| Some(block),
        |library| {
            let (group, heap) = (&library.teams.world.group, &library.memory.heap);
            let block = team::allocate(group, heap, Wanted { len, align, zeroed }, |own| {
                own.map(drop)
            })?;
            finish(library).map(|()| block.unwrap_or(0))
        },
    )
}

/// Ends the job, for a Fortran program that has asked for that if it cannot have these words.
pub fn refuse(routine: Routine, words: i32) -> ! {
    exit::end_job(format_args!(
        "{routine}: the symmetric heap cannot give {words} words"
    ))
}

#[inline(always)]
fn finish(library: &Library) -> Result<()> {
    library.barrier_all()?;
    library.memory.trim(&library.memory.heap);
    Ok(())
}

pub fn free(routine: Routine, block: usize) {
    // Destructors of statics free their blocks after the heap has gone, or in a forked child.
    if block == 0 || LIBRARY.get().is_none() || !exit::takes_part() {
        return;
    }
    routine.observe(
        || Together::Free { arena: HEAP, block }.over_job(),
        |library| {
            library.memory.free(&library.memory.heap, block)?;
            finish(library)
        },
    );
}

pub fn reallocate(routine: Routine, block: usize, len: usize) -> usize {
    if block == 0 {
        return allocate(routine, len, 1, false);
    } else if len == 0 {
        free(routine, block);
        return 0;
    }
    let what = || Together::Reallocate { block, len }.over_job();
    routine.observe_result(
        what,
        |&block| Some(block),
        |library| {
            library.memory.block_len(&library.memory.heap, block)?;
            library.barrier_all()?;
            let moved =
                team::reallocate(&library.teams.world.group, &library.memory.heap, block, len)?;
            finish(library).map(|()| moved.unwrap_or(0))
        },
    )
}

/// 0 unless `target` is symmetric and this PE may load from and store to that copy of it.
#[inline]
pub fn pointer(routine: Routine, team: TeamHandle, target: Target<false>, pe: i32) -> usize {
    let quickly = || target.word::<u8, false>(Access::Rma, Gate::Word, pe as u32 as usize);
    match (team == TeamHandle::WORLD).then(quickly).flatten() {
        Some(mapped) => mapped.address(),
        None if team == TeamHandle::INVALID => 0,
        None => routine.observe(
            || What::Pointer(target.address(), pe),
            |library| {
                let pe = library.teams.get(team)?.group.members().get(pe);
                Ok(match pe.zip(library.memory.find(target.address(), 1)) {
                    Some((pe, _)) if pe == library.job.pe => target.address(),
                    Some((pe, found)) if !found.is_constant() => {
                        found.granted(Access::Rma, pe).map_or(0, |it| it.address())
                    }
                    Some((pe, _)) if library.memory.runs_this_executable(pe)? => target.address(),
                    _ => 0,
                })
            },
        ),
    }
}

/// Whether `pe` exists and, if given, `target` is symmetric with it.
pub fn is_accessible(routine: Routine, target: Option<Target<false>>, pe: i32) -> bool {
    routine.run(
        |library| match target.map(|it| library.memory.find(it.address(), 1)) {
            _ if pe as u32 >= library.job.n_pes => Ok(false),
            None => Ok(true),
            Some(Some(found)) if found.arena().id == STATICS => {
                library.memory.runs_this_executable(pe as u32)
            }
            Some(found) => {
                Ok(found.is_some_and(|it| it.arena().members.rank_of(pe as u32).is_some()))
            }
        },
    )
}
