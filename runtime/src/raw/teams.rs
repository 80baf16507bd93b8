//! Making, asking about and destroying teams.

use oxshmem_framework::Result;

use super::{Routine, TeamHandle};
use crate::failure::Op;
use crate::observe::{Collective, What};
use crate::team::Team;

/// `None` for `SHMEM_TEAM_INVALID`.
fn with<T>(
    routine: Routine,
    team: TeamHandle,
    body: impl FnOnce(Op, &Team) -> Result<Option<T>>,
) -> Option<T> {
    with_all(routine, team, None, body)
}

/// The same, for a routine that is `collective` over the team.
fn with_all<T>(
    routine: Routine,
    team: TeamHandle,
    collective: Option<Collective>,
    body: impl FnOnce(Op, &Team) -> Result<Option<T>>,
) -> Option<T> {
    if team == TeamHandle::INVALID {
        return None;
    }
    let what = || collective.map_or(What::Query(team), |collective| collective.over(team));
    routine.observe(what, |op| body(op, op.world.teams.get(team)?))
}

pub fn pe(routine: Routine, team: TeamHandle) -> Option<i32> {
    with(routine, team, |_, team| Ok(Some(team.index as i32)))
}

pub fn n_pes(routine: Routine, team: TeamHandle) -> Option<i32> {
    with(routine, team, |_, team| {
        Ok(Some(team.members.size() as i32))
    })
}

/// The `num_contexts` that the team was made with.
pub fn contexts(routine: Routine, team: TeamHandle) -> Option<i32> {
    with(routine, team, |_, team| Ok(Some(team.contexts)))
}

pub fn translate(routine: Routine, from: TeamHandle, pe: i32, to: TeamHandle) -> Option<i32> {
    let pe = with(routine, from, |_, team| Ok(team.members.get(pe)))?;
    with(routine, to, |_, team| {
        Ok(team.members.index_of(pe).map(|index| index as i32))
    })
}

/// `None` on every PE of the parent, or else `INVALID` on those that are not members.
pub fn split_strided(
    routine: Routine,
    parent: TeamHandle,
    start: i32,
    stride: i32,
    size: i32,
    contexts: i32,
) -> Option<TeamHandle> {
    let split = Collective::Split {
        start,
        stride,
        size,
    };
    with_all(routine, parent, Some(split), |op, parent| {
        match parent.members.subset(start, stride, size) {
            Some(members) => op.create_team(parent, members, contexts),
            None => Ok(None),
        }
    })
}

/// This PE's row and column, each with its `num_contexts`.
pub fn split_2d(
    routine: Routine,
    parent: TeamHandle,
    width: i32,
    contexts: [i32; 2],
) -> Option<[TeamHandle; 2]> {
    let split = Collective::Split2d { width };
    with_all(routine, parent, Some(split), |op, parent| {
        let (size, index) = (parent.members.size() as i32, parent.index as i32);
        if width < 1 {
            return Ok(None);
        }
        let width = width.min(size);
        let x = index % width;
        let row = parent
            .members
            .subset(index - x, 1, width.min(size - (index - x)));
        let column = parent
            .members
            .subset(x, width, (size - x + width - 1) / width);
        let (Some(row), Some(column)) = (row, column) else {
            unreachable!("a PE's row and column lie within its team");
        };
        let Some(row) = op.create_team(parent, row, contexts[0])? else {
            return Ok(None);
        };
        match op.create_team(parent, column, contexts[1])? {
            Some(column) => Ok(Some([row, column])),
            None => op.destroy_team(row).map(|()| None),
        }
    })
}

pub unsafe fn destroy(routine: Routine, team: TeamHandle) {
    with_all(routine, team, Some(Collective::DestroyTeam), |op, _| {
        op.destroy_team(team).map(Some)
    });
}
