//! Teams: making them, asking about them and destroying them.

use std::cell::Cell;
use std::marker::PhantomData;

use super::context::{self, Context};
use super::council::Council;
use super::number;
use crate::kinds::{Cause, Error, Result, refuse};
use crate::raw::{Routine, TeamHandle, teams};

/// Some of the job's PEs, numbered from 0, and their collectives.
///
/// Every member calls a collective, with the same arguments and in the same order. A team can move
/// to another thread, but two cannot share it:
///
/// ```compile_fail,E0277
/// oxshmem::run(|job| {
///     let world = job.world();
///     std::thread::scope(|threads| drop(threads.spawn(|| world.sync())));
/// });
/// ```
///
/// Destroying a team is collective, so dropping one leaves it until the end of the run.
pub struct Team<'job> {
    pub(super) handle: TeamHandle,
    pub(super) council: Council,
    pe: usize,
    n_pes: usize,
    /// How many spaces it has made, which is the same on every member.
    pub(super) spaces: Cell<u64>,
    job: PhantomData<&'job ()>,
}

impl<'job> Team<'job> {
    fn new(routine: Routine, handle: TeamHandle, council: TeamHandle) -> Option<Self> {
        Some(Self {
            handle,
            council: Council(council),
            pe: teams::pe(routine, handle)? as usize,
            n_pes: teams::n_pes(routine, handle)? as usize,
            spaces: Cell::new(0),
            job: PhantomData,
        })
    }

    /// Collective over a team that the runtime has made.
    pub(super) fn predefined(routine: Routine, handle: TeamHandle) -> Result<Self> {
        let size = teams::n_pes(routine, handle).unwrap_or_default();
        teams::split_strided(routine, handle, 0, 1, size, 0)
            .and_then(|council| Self::new(routine, handle, council))
            .ok_or_else(too_many_teams)
    }

    /// This PE's number in the team.
    #[inline]
    pub fn pe(&self) -> usize {
        self.pe
    }

    /// How many members it has.
    #[inline]
    pub fn n_pes(&self) -> usize {
        self.n_pes
    }

    /// The number in `other` of this team's member `pe`, if it is in both.
    pub fn translate(&self, pe: usize, other: &Team<'_>) -> Option<usize> {
        let routine = routine!("Team::translate");
        teams::translate(routine, self.handle, number(pe), other.handle).map(|pe| pe as usize)
    }

    /// A new context, whose PEs are numbered as in this team. It is not collective.
    pub fn create_context(&self) -> Result<Context<'_>> {
        Context::create(self.handle)
    }

    /// Makes a team of `size` members, from `start` on and `stride` apart. It is collective over
    /// this team, and gives `None` to those that are not in the new one.
    ///
    /// ```
    /// oxshmem::run(|job| {
    ///     if let Some(evens) = job.world().split_strided(0, 2, job.n_pes().div_ceil(2))? {
    ///         assert_eq!(evens.pe(), job.pe() / 2);
    ///         evens.destroy();
    ///     }
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    pub fn split_strided(
        &self,
        start: usize,
        stride: isize,
        size: usize,
    ) -> Result<Option<Team<'job>>> {
        let routine = routine!("Team::split_strided");
        let doing = || format!("start {start}, stride {stride}, size {size}");
        self.council.meet(routine, (start, stride, size), doing);
        let (start, size) = (number(start), number(size));
        let stride = stride.try_into().unwrap_or(i32::MAX);
        let parent = self.council.0;
        let members = routine.run(|op| Ok(&op.world.teams.get(parent)?.members));
        if members.subset(start, stride, size).is_none() {
            refuse!(
                Argument,
                "{} does not name distinct members of a team of {}",
                doing(),
                self.n_pes
            );
        }
        let split = || teams::split_strided(routine, parent, start, stride, size, 0).map(|it| [it]);
        let [team] = Self::twins(routine, split)?;
        Ok(team)
    }

    /// Lays the members out in rows of `width`, and gives each its row and its column. It is
    /// collective over this team.
    ///
    /// ```
    /// oxshmem::run(|job| {
    ///     let (row, column) = job.world().split_2d(2)?;
    ///     assert_eq!((row.pe(), column.pe()), (job.pe() % 2, job.pe() / 2));
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    pub fn split_2d(&self, width: usize) -> Result<(Team<'job>, Team<'job>)> {
        let routine = routine!("Team::split_2d");
        self.council
            .meet(routine, width, || format!("width {width}"));
        if width == 0 {
            refuse!(Argument, "the width of a row must be at least 1");
        }
        let split = || teams::split_2d(routine, self.council.0, number(width), [0; 2]);
        let [row, column] = Self::twins(routine, split)?;
        Ok(row.zip(column).expect("every PE has a row and a column"))
    }

    /// Splits twice: for the teams, and for their councils.
    fn twins<const N: usize>(
        routine: Routine,
        split: impl Fn() -> Option<[TeamHandle; N]>,
    ) -> Result<[Option<Self>; N]> {
        let handles = split().ok_or_else(too_many_teams)?;
        let Some(councils) = split() else {
            for handle in handles {
                // SAFETY: nothing has used it, and all its members are here.
                unsafe { teams::destroy(routine, handle) };
            }
            return Err(too_many_teams());
        };
        let team = |index| Self::new(routine, handles[index], councils[index]);
        Ok(std::array::from_fn(team))
    }

    /// Destroys the team. It is collective over it.
    ///
    /// Its contexts and spaces must have gone first:
    ///
    /// ```compile_fail,E0505
    /// oxshmem::run(|job| {
    ///     let (row, _) = job.world().split_2d(2).unwrap();
    ///     let context = row.create_context().unwrap();
    ///     row.destroy();
    ///     context.quiet();
    /// });
    /// ```
    pub fn destroy(self) {
        let routine = routine!("Team::destroy");
        self.council.meet(routine, (), || "destroying it");
        context::disown(|team| team == self.handle);
        for handle in [self.handle, self.council.0] {
            // SAFETY: all members are here, and nothing borrows the team.
            unsafe { teams::destroy(routine, handle) };
        }
    }
}

fn too_many_teams() -> Error {
    let advice = "destroy some, or raise shmem_max_teams, of which a Rust team takes two";
    Error::new(
        Cause::Failed,
        format_args!("a PE has too many teams: {advice}"),
    )
}
