//! Follows contexts, teams and locks: whose they are, and where they ended.

use std::collections::VecDeque;
use std::sync::Mutex;

use oxshmem_framework::Result;
use rustc_hash::FxHashMap;

use super::threads::{self, Tid};
use crate::context::CtxHandle;
use crate::failure::bail;
use crate::lock;
use crate::observe::{Caller, Collective, Event, LockAction, What};
use crate::raw::collectives::Participants;
use crate::team::TeamHandle;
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
    contexts: Mutex<FxHashMap<CtxHandle, Context>>,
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
            What::Lock(LockAction::Clear, address) => {
                let Some(_) = lock(&self.locks).remove(&address.addr()) else {
                    bail!("this PE does not hold the lock");
                };
            }
            What::Lock(LockAction::Set, address) => {
                if let Some(&(thread, place)) = lock(&self.locks).get(&address.addr())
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
        let context = lock(&self.contexts).get(&ctx).copied();
        match context {
            Some(Context {
                created,
                destroyed: Some(destroyed),
                ..
            }) => {
                bail!("the context, created at {created}, was destroyed at {destroyed}")
            }
            Some(Context {
                created,
                owner: Some(owner),
                ..
            }) if owner != threads::own() => bail!(
                "the context is private to thread {owner}, which created it at {created}, \
                 and this is thread {}",
                threads::own()
            ),
            _ => Ok(()),
        }
    }

    pub fn after(&self, event: &Event, result: usize) {
        let place = event.caller;
        match event.what {
            What::CreateContext { team, is_private } if result != 0 => {
                let context = Context {
                    team,
                    created: place,
                    destroyed: None,
                    owner: is_private.then(threads::own),
                };
                lock(&self.contexts).insert(CtxHandle(result), context);
            }
            What::Collective(Participants::Team(team), Collective::DestroyTeam) => {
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
                if let Some(context) = lock(&self.contexts).get_mut(&ctx).filter(is_gone) {
                    context.destroyed = Some(place);
                }
            }
            What::Lock(action, address)
                if action == LockAction::Set || (action == LockAction::Test && result == 1) =>
            {
                lock(&self.locks).insert(address.addr(), (threads::own(), place));
            }
            _ => {}
        }
    }

    /// Every context that has not been destroyed, the library's own too.
    pub fn contexts(&self) -> Vec<CtxHandle> {
        let mut all = vec![CtxHandle::DEFAULT, CtxHandle::collective()];
        all.extend(lock(&self.contexts).keys());
        all.retain(|ctx| ctx.context().is_ok());
        all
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
