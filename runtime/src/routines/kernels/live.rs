//! The device contexts that exist, and what they are told of teams.

use std::sync::Arc;

use oxshmem_framework::{DeviceContext, DeviceCtx};

use super::files;
use crate::base::{Result, Unused, lock};
use crate::rma::Context;
use crate::routines::library::Library;
use crate::team::{Team, TeamHandle};

pub(crate) struct Live {
    pub context: Arc<dyn DeviceContext>,
    pub handle: Vec<u8>,
    /// The one on which its proxy issues.
    pub host_context: Arc<Context>,
    pub arena: u64,
    /// A space of its own, over the same team.
    pub scratch: u64,
    pub team: TeamHandle,
    pub _component: Arc<dyn DeviceCtx>,
}

impl Live {
    /// Its scratch memory is left, since that takes all the members.
    pub fn end(self) -> Result<()> {
        files::forget_default(&self.handle);
        self.context.close()?;
        self.host_context.quiet()
    }

    /// Unless the team has a member that the space has not.
    pub fn add_team(&self, team: &Team) -> Result<()> {
        let Some(space) = self.host_context.memory.arena(self.arena) else {
            return Ok(());
        };
        let pes = team
            .group
            .members()
            .iter()
            .map(|pe| space.members.rank_of(pe));
        match pes.collect::<Option<_>>() {
            Some(pes) => Ok(self
                .context
                .add_team(team.handle.0, pes, team.group.slots())?),
            None => Ok(()),
        }
    }
}

/// Takes those that are left on one arena, or on all.
pub(in crate::routines) fn take(library: &Library, arena: Option<u64>) -> Vec<Live> {
    let is_left = |live: &mut Live| arena.is_none_or(|arena| arena == live.arena);
    Vec::from_iter(lock(&library.device_contexts).extract_if(.., is_left))
}

/// For finalization, which ends all spaces at once.
pub(in crate::routines) fn end_all(library: &Library) -> Result<()> {
    take(library, None)
        .into_iter()
        .map(Live::end)
        .fold(Ok(()), Result::and)
}

/// Tells them of teams that have just been made. One that is invalid is passed over.
pub(in crate::routines) fn add_teams(library: &Library, teams: &[TeamHandle]) -> Result<()> {
    for live in lock(&library.device_contexts).iter() {
        let mut teams = teams.iter().filter_map(|&team| library.teams.find(team));
        teams.try_for_each(|team| live.add_team(team))?;
    }
    Ok(())
}

/// Collective over the team, whose own contexts have gone.
pub(in crate::routines) fn destroy_team(
    library: &Library,
    team: TeamHandle,
    unused: Unused,
) -> Result<()> {
    library.teams.get(team)?.group.retire()?;
    remove_team(library, team, unused)
}

/// For a team whose slot is ready for another.
pub(in crate::routines) fn remove_team(
    library: &Library,
    team: TeamHandle,
    unused: Unused,
) -> Result<()> {
    // A new context goes through the teams under this lock.
    let all = lock(&library.device_contexts);
    all.iter()
        .try_for_each(|live| live.context.remove_team(team.0))?;
    library.teams.remove(team, unused);
    Ok(())
}
