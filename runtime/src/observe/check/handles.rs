//! Follows contexts, teams and locks: whose they are, and where they ended.

use std::collections::VecDeque;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::threads::{self, Tid};
use crate::base::{Result, bail, lock};
use crate::observe::caller::Caller;
use crate::observe::event::{Event, LockAction, Together, What};
use crate::rma::CtxHandle;
use crate::team::{Participants, TeamHandle};
use crate::world::World;

/// Destroyed teams that are remembered. An older one is still refused, without the place.
const TEAMS_REMEMBERED: usize = 1024;

#[derive(Clone, Copy)]
struct Context {
    team: TeamHandle,
    created: Caller,
    destroyed: Option<Caller>,
    /// Of a private context.
    owner: Option<Tid>,
}

#[derive(Default)]
pub(super) struct Handles {
    contexts: Mutex<FxHashMap<usize, Context>>,
    destroyed_teams: Mutex<VecDeque<(TeamHandle, Caller)>>,
    /// Those that this PE holds, by address, with the thread that took each and where.
    locks: Mutex<FxHashMap<usize, (Tid, Caller)>>,
}

impl Handles {
    pub fn before(&self, world: &World, what: &What) -> Result<()> {
        if let Some(ctx) = what.ctx().filter(|&ctx| ctx != CtxHandle::DEFAULT) {
            self.check_context(ctx)?;
        }
        if let Some(team) = what.team().filter(|&team| world.teams.find(team).is_none())
            && let Some((_, place)) = lock(&self.destroyed_teams).iter().find(|old| old.0 == team)
        {
            bail!("the team was destroyed at {place}");
        }
        match *what {
            What::Lock(LockAction::Clear, address, _) => {
                let Some(_) = lock(&self.locks).remove(&address) else {
                    bail!("this PE does not hold the lock");
                };
            }
            What::Lock(LockAction::Set, address, _) => {
                if let Some(&(thread, place)) = lock(&self.locks).get(&address)
                    && thread == threads::own()
                {
                    bail!("this PE already holds the lock, which it took at {place}");
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check_context(&self, ctx: CtxHandle) -> Result<()> {
        let context = lock(&self.contexts).get(&ctx.number()).copied();
        let Some(Context {
            created,
            destroyed,
            owner,
            ..
        }) = context
        else {
            return Ok(());
        };
        match (destroyed, owner, threads::own()) {
            (Some(destroyed), ..) => {
                bail!("the context, created at {created}, was destroyed at {destroyed}")
            }
            (_, Some(owner), own) if owner != own => bail!(
                "the context is private to thread {owner}, which created it at {created}, \
                 and this is thread {own}"
            ),
            _ => Ok(()),
        }
    }

    pub fn after(&self, event: &Event, result: usize) {
        let place = event.callers.first();
        match event.what {
            What::CreateContext { team, is_private } if result != 0 => {
                let context = Context {
                    team,
                    created: place,
                    destroyed: None,
                    owner: is_private.then(threads::own),
                };
                lock(&self.contexts).insert(result, context);
            }
            What::Together(Participants::Team(team), Together::DestroyTeam) => {
                for context in lock(&self.contexts)
                    .values_mut()
                    .filter(|it| it.team == team)
                {
                    context.destroyed.get_or_insert(place);
                }
                let mut teams = lock(&self.destroyed_teams);
                teams.push_front((team, place));
                teams.truncate(TEAMS_REMEMBERED);
            }
            What::DestroyContext(ctx) => {
                // Another thread may have been given the handle meanwhile.
                let is_gone = |_: &&mut Context| ctx.context().is_err();
                if let Some(context) = lock(&self.contexts).get_mut(&ctx.number()).filter(is_gone) {
                    context.destroyed = Some(place);
                }
            }
            What::Lock(action, address, _)
                if action == LockAction::Set || (action == LockAction::Test && result == 1) =>
            {
                lock(&self.locks).insert(address, (threads::own(), place));
            }
            _ => {}
        }
    }

    /// In words, each lock that this PE holds.
    pub fn held_locks(&self) -> Vec<String> {
        let locks = lock(&self.locks);
        let words =
            |(address, (_, place))| format!("holds the lock at {address:#x}, taken at {place}");
        locks
            .iter()
            .map(|(&address, &held)| words((address, held)))
            .collect()
    }
}
