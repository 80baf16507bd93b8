//! The two ways in which a program names the PEs of a collective.

use std::sync::Arc;

use super::handles::{TeamHandle, Teams};
use crate::base::{Pes, Result, bail};
use crate::coll::Group;
use crate::job::{Job, ThreadLevel};
use crate::memory::control::SYNC_WORDS;
use crate::memory::fast;

#[derive(Clone, Copy)]
pub enum Participants {
    Team(TeamHandle),
    ActiveSet(ActiveSet),
}

/// The deprecated way.
#[derive(Clone, Copy)]
pub struct ActiveSet {
    pub start: i32,
    pub log_stride: i32,
    pub size: i32,
    /// The address of `pSync`.
    pub sync: usize,
}

impl ActiveSet {
    fn members(self, job: &Job) -> Option<Pes> {
        let stride = 2i32.checked_pow(self.log_stride.try_into().ok()?)?;
        Pes::first(job.n_pes).subset(self.start, stride, self.size)
    }

    /// With one thread at a time, all PEs meet their collectives over the whole job in the same
    /// order, so these can take their turn on the world team.
    #[inline(always)]
    fn is_world_team(self, job: &Job) -> bool {
        (self.start, self.log_stride, self.size) == (0, 0, job.n_pes as i32)
            && job.thread_level < ThreadLevel::Multiple
    }

    #[inline(always)]
    fn is_plainly_world_team(self, job: &Job) -> bool {
        self.is_world_team(job)
            && self.sync.is_multiple_of(8)
            && fast::own(self.sync, SYNC_WORDS * 8).is_some()
    }

    /// `None` if the world team can stand in for it.
    #[inline(never)]
    fn group(self, teams: &Teams) -> Result<Option<Arc<Group>>> {
        let (
            memory,
            Self {
                start,
                log_stride,
                size,
                sync,
            },
        ) = (teams.world.group.memory(), self);
        let array = memory
            .dest(sync, SYNC_WORDS * 8)
            .map_err(|error| error.context("pSync"))?;
        if !array.arena().is_on_host || !sync.is_multiple_of(8) {
            bail!("pSync, at {sync:#x}, is misaligned or in a space with device memory");
        }
        if self.is_world_team(&memory.job) {
            return Ok(None);
        }
        let described = format_args!(
            "the active set (PE_start {start}, logPE_stride {log_stride}, PE_size {size})"
        );
        let Some(members) = self.members(&memory.job) else {
            bail!(
                "{described} is out of range: the job has PEs 0 to {}",
                memory.job.n_pes - 1
            );
        };
        let Some(rank) = members.rank_of(memory.job.pe) else {
            bail!("this PE is not in {described}");
        };
        teams
            .active_sets
            .group(&teams.collectives, members, rank, sync)
            .map(Some)
    }
}

impl Participants {
    /// Their group, if it takes no more than a look.
    #[inline(always)]
    pub(crate) fn plain_group<'a>(&self, teams: &'a Teams, job: &Job) -> Option<&'a Group> {
        match *self {
            Self::Team(team) => teams.find(team).map(|team| &team.group),
            Self::ActiveSet(set) => set.is_plainly_world_team(job).then(|| &teams.world.group),
        }
    }
    #[inline(always)]
    pub(crate) fn with_group<T>(
        &self,
        teams: &Teams,
        body: impl FnOnce(&Group) -> Result<T>,
    ) -> Result<T> {
        let own;
        body(match *self {
            Self::Team(team) => &teams.get(team)?.group,
            Self::ActiveSet(set) => {
                own = set.group(teams)?;
                own.as_deref().unwrap_or(&teams.world.group)
            }
        })
    }
}
