//! Contexts, and the ordering and completion of what is issued on them.

use std::sync::atomic::{self, Ordering};

use super::guard::Call;
use crate::base::{Routine, Unused};
use crate::memory::fast;
use crate::observe::What;
use crate::rma::CtxHandle;
use crate::team::TeamHandle;

const SERIALIZED: i64 = 1;
const PRIVATE: i64 = 2;

#[inline(always)]
pub fn fence(call: Call) {
    #[cold]
    #[inline(never)]
    extern "C" fn slowly(Call { routine, ctx }: Call) {
        if ctx != CtxHandle::INVALID {
            routine.observe(|| What::Fence(ctx), |_| ctx.context()?.fence());
        }
    }
    if call.ctx.is_idle() {
        atomic::fence(Ordering::Release)
    } else {
        slowly(call)
    }
}

#[inline(always)]
pub fn quiet(call: Call) {
    #[cold]
    #[inline(never)]
    extern "C" fn slowly(Call { routine, ctx }: Call) {
        if ctx != CtxHandle::INVALID {
            routine.observe(|| What::Quiet(ctx), |_| ctx.context()?.quiet());
        }
    }
    if call.ctx.is_idle() {
        atomic::fence(Ordering::SeqCst)
    } else {
        slowly(call)
    }
}

pub fn quiet_pes(Call { routine, ctx }: Call, pes: &[i32]) {
    if !pes.is_empty() && ctx != CtxHandle::INVALID {
        routine.observe(
            || What::QuietPes(ctx, pes.len()),
            |library| {
                library.observers.quiet_pes(ctx, pes)?;
                let context = ctx.context()?;
                pes.iter()
                    .try_for_each(|&pe| context.quiet_pe(context.world_pe(pe)?))
            },
        );
    }
}

/// Whether all that any context has outstanding is the CPU's own stores.
#[inline(always)]
pub(crate) fn are_all_idle() -> bool {
    CtxHandle::DEFAULT.is_idle() && !fast::has_devices()
}

/// Completes every context, the runtime's own too. All may be shared among threads, and none is
/// destroyed meanwhile.
pub(crate) fn quiet_all(routine: Routine) {
    let created = routine.run(|library| Ok(library.contexts.created(None)));
    created
        .into_iter()
        .chain([CtxHandle::DEFAULT])
        .for_each(|ctx| quiet(Call { routine, ctx }));
    routine.run(|library| library.context().quiet());
}

/// `None`, with a warning that says why, if the components cannot make another.
pub fn create(routine: Routine, team: TeamHandle, options: i64) -> Option<CtxHandle> {
    if team == TeamHandle::INVALID {
        return None;
    }
    let what = || What::CreateContext {
        team,
        is_private: options & PRIVATE != 0,
    };
    routine.observe_result(
        what,
        |made: &Option<_>| made.map(CtxHandle::number),
        |library| {
            let (members, shareable) = (
                library.teams.get(team)?.group.members(),
                options & (SERIALIZED | PRIVATE) == 0,
            );
            let warn = |error: &_| {
                library
                    .job
                    .launcher
                    .warn_alone(&format!("{routine}: {error}"))
            };
            Ok(library
                .contexts
                .create(team.0, members, shareable)
                .inspect_err(warn)
                .ok())
        },
    )
}

pub fn destroy(Call { routine, ctx }: Call, unused: Unused) {
    if ctx != CtxHandle::INVALID {
        routine.observe(
            || What::DestroyContext(ctx),
            |library| library.contexts.destroy(ctx, unused),
        );
    }
}

pub fn team(Call { routine, ctx }: Call) -> Option<TeamHandle> {
    let team = || routine.run(|library| library.contexts.team_of(ctx));
    (ctx != CtxHandle::INVALID).then(|| team().map_or(TeamHandle::WORLD, TeamHandle))
}

/// A session's options are hints that no component takes, so only the handle is checked.
pub fn session(Call { routine, ctx }: Call) {
    if ctx != CtxHandle::INVALID {
        routine.run(|_| ctx.context().map(drop));
    }
}
