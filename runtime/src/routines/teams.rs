//! Making, asking about and destroying teams.

use super::contexts;
use super::guard::Call;
use super::kernels::live;
use super::library::Library;
use crate::base::{Pes, Result, Routine, Unused, bail};
use crate::coll::Group;
use crate::observe::{Together, What};
use crate::team::{Team, TeamHandle};

/// `None` for `SHMEM_TEAM_INVALID`. The routine is collective if it does something `together`.
fn with<T>(
    routine: Routine,
    team: TeamHandle,
    together: Option<Together>,
    body: impl FnOnce(&Library, &Team) -> Result<Option<T>>,
) -> Option<T> {
    if team == TeamHandle::INVALID {
        return None;
    }
    let what = || together.map_or(What::Query(team), |together| together.over(team));
    routine.observe(what, |library| body(library, library.teams.get(team)?))
}

fn ask(
    routine: Routine,
    team: TeamHandle,
    question: impl FnOnce(&Team) -> Option<u32>,
) -> Option<i32> {
    with(routine, team, None, |_, team| {
        Ok(question(team).map(|it| it as i32))
    })
}

pub fn pe(routine: Routine, team: TeamHandle) -> Option<i32> {
    ask(routine, team, |team| Some(team.group.rank()))
}

pub fn n_pes(routine: Routine, team: TeamHandle) -> Option<i32> {
    ask(routine, team, |team| Some(team.group.members().size()))
}

/// The `num_contexts` that the team was made with.
pub fn num_contexts(routine: Routine, team: TeamHandle) -> Option<i32> {
    ask(routine, team, |team| Some(team.contexts as u32))
}

pub fn translate(routine: Routine, from: TeamHandle, pe: i32, to: TeamHandle) -> Option<i32> {
    let pe = ask(routine, from, |team| team.group.members().get(pe))?;
    ask(routine, to, |team| team.group.members().rank_of(pe as u32))
}

fn split<const N: usize>(
    library: &Library,
    parent: &Team,
    lists: [(Pes, i32); N],
) -> Result<Option<[TeamHandle; N]>> {
    let teams = library.teams.split(&parent.group, lists)?;
    teams
        .map(|teams| live::add_teams(library, &teams).map(|()| teams))
        .transpose()
}

/// Makes `N` teams of one triplet. `None` on every PE of the parent, or else `INVALID` on those that
/// are not members.
pub fn split_strided<const N: usize>(
    routine: Routine,
    parent: TeamHandle,
    [start, stride, size]: [i32; 3],
    contexts: i32,
) -> Option<[TeamHandle; N]> {
    with(
        routine,
        parent,
        Some(Together::Split {
            start,
            stride,
            size,
        }),
        |library, parent| {
            let members = parent.group.members().subset(start, stride, size);
            members.map_or(Ok(None), |members| {
                split(
                    library,
                    parent,
                    [(); N].map(|()| (members.clone(), contexts)),
                )
            })
        },
    )
}

/// Whether that triplet names distinct members of a team of `whole`.
pub(crate) fn is_triplet([start, stride, size]: [i32; 3], whole: usize) -> bool {
    Pes::first(whole as u32)
        .subset(start, stride, size)
        .is_some()
}

/// This PE's row and column, in turn, each with its `num_contexts`.
pub fn split_2d<const N: usize>(
    routine: Routine,
    parent: TeamHandle,
    width: i32,
    contexts: [i32; 2],
) -> Option<[TeamHandle; N]> {
    with(
        routine,
        parent,
        Some(Together::Split2d { width }),
        |library, parent| {
            let lists =
                |both: [Pes; 2]| std::array::from_fn(|at| (both[at % 2].clone(), contexts[at % 2]));
            row_and_column(&parent.group, width)
                .map_or(Ok(None), |both| split(library, parent, lists(both)))
        },
    )
}

fn row_and_column(parent: &Group, width: i32) -> Option<[Pes; 2]> {
    let (size, rank) = (parent.members().size() as i32, parent.rank() as i32);
    let width = Some(width.min(size)).filter(|&width| width > 0)?;
    let x = rank % width;
    let row = parent
        .members()
        .subset(rank - x, 1, width.min(size - (rank - x)))?;
    Some([
        row,
        parent
            .members()
            .subset(x, width, (size - x + width - 1) / width)?,
    ])
}

/// Makes `N` teams of `pes`. Collective over those PEs alone.
pub fn create<const N: usize>(routine: Routine, pes: &[i32], tag: u64) -> Result<[TeamHandle; N]> {
    routine.attempt(
        What::Other,
        |_| 0,
        |library| {
            let teams = library.teams.create(pes, tag)?;
            live::add_teams(library, &teams).map(|()| teams)
        },
    )
}

pub(crate) fn destroy_contexts(routine: Routine, team: TeamHandle, unused: Unused) {
    let created = routine.run(|library| Ok(library.contexts.created(Some(team.0))));
    created
        .into_iter()
        .for_each(|ctx| contexts::destroy(Call { routine, ctx }, unused));
}

pub fn destroy(routine: Routine, team: TeamHandle, unused: Unused) {
    with(routine, team, Some(Together::DestroyTeam), |library, _| {
        if team == TeamHandle::WORLD || team == TeamHandle::SHARED {
            bail!("a predefined team cannot be destroyed");
        }
        library.contexts.destroy_all(Some(team.0), unused)?;
        live::destroy_team(library, team, unused).map(Some)
    });
}
