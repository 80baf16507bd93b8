//! Teams: making them, asking about them and destroying them.

use std::cell::Cell;
use std::marker::PhantomData;

use super::context::{self, Context};
use super::{Job, number, unused};
use crate::routines::alike::Twin;
use crate::routines::{Error, Result, Routine, TeamHandle, bail, teams};

/// Some of the job's PEs, numbered from 0, and their collectives.
///
/// Every member calls a collective, with the same arguments and in the same order. A team can move
/// to another thread, but two cannot share it.
///
/// Destroying a team is collective, so dropping one leaves it until the end of the run.
pub struct Team<'job> {
    pub(super) handle: TeamHandle,
    pub(super) twin: Twin,
    pe: usize,
    n_pes: usize,
    /// It is not `Sync`.
    job: PhantomData<(&'job (), Cell<()>)>,
}

impl<'job> Team<'job> {
    fn new(routine: Routine, [handle, twin]: [TeamHandle; 2]) -> Option<Self> {
        Some(Self {
            handle,
            twin: Twin(twin),
            pe: teams::pe(routine, handle)? as usize,
            n_pes: teams::n_pes(routine, handle)? as usize,
            job: PhantomData,
        })
    }

    /// Collective over a team that the runtime has made.
    pub(super) fn predefined(routine: Routine, handle: TeamHandle) -> Result<Self> {
        let size = teams::n_pes(routine, handle).unwrap_or_default();
        let twin = teams::split_strided(routine, handle, [0, 1, size], 0);
        twin.and_then(|[twin]| Self::new(routine, [handle, twin]))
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
        self.twin.meet(routine, (start, stride, size), doing);
        let triplet = [
            number(start),
            stride.try_into().unwrap_or(i32::MAX),
            number(size),
        ];
        if !teams::is_triplet(triplet, self.n_pes) {
            bail!(
                Argument,
                "{} does not name distinct members of a team of {}",
                doing(),
                self.n_pes
            );
        }
        let handles = teams::split_strided(routine, self.twin.0, triplet, 0);
        Ok(Self::new(routine, handles.ok_or_else(too_many_teams)?))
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
        self.twin.meet(routine, width, || format!("width {width}"));
        if width == 0 {
            bail!(Argument, "the width of a row must be at least 1");
        }
        let handles = teams::split_2d(routine, self.twin.0, number(width), [0; 2]);
        let [row, column, row_twin, column_twin] = handles.ok_or_else(too_many_teams)?;
        let both =
            Self::new(routine, [row, row_twin]).zip(Self::new(routine, [column, column_twin]));
        Ok(both.expect("every PE has a row and a column"))
    }

    /// Destroys the team. It is collective over it.
    ///
    /// Its contexts and spaces must have gone first.
    pub fn destroy(mut self) {
        let (routine, unused) = (routine!("Team::destroy"), unused(&mut self));
        self.twin.meet(routine, (), || "destroying it");
        // Those that the program forgot go with it.
        context::destroying(|| teams::destroy_contexts(routine, self.handle, unused));
        teams::destroy(routine, self.handle, unused);
        teams::destroy(routine, self.twin.0, unused);
    }
}

impl Job {
    /// Makes a team of `pes`, numbered in that order. It is collective over them alone: each gives the
    /// same list and `tag`. Teams of the same PEs that are made at the same time need different tags.
    ///
    /// ```
    /// oxshmem::run(|job| {
    ///     let backwards = Vec::from_iter((0..job.n_pes()).rev());
    ///     let team = job.create_team(&backwards, 0)?;
    ///     assert_eq!(team.pe(), job.n_pes() - 1 - job.pe());
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    pub fn create_team(&self, pes: &[usize], tag: u64) -> Result<Team<'_>> {
        let (routine, pes) = (
            routine!("Job::create_team"),
            Vec::from_iter(pes.iter().map(|&pe| number(pe))),
        );
        let team = Team::new(routine, teams::create(routine, &pes, tag)?);
        Ok(team.expect("this PE is a member"))
    }
}

fn too_many_teams() -> Error {
    let advice = "destroy some, or raise shmem_max_teams, of which a Rust team takes two";
    Error::failed(format_args!("a PE has too many teams: {advice}"))
}
