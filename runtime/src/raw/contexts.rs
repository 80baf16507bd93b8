//! Contexts, and the ordering and completion of what is issued on them.

use std::sync::atomic::{self, Ordering};

use super::{Call, CtxHandle, Routine, TeamHandle};
use crate::observe::What;

const SERIALIZED: i64 = 1;
const PRIVATE: i64 = 2;

#[inline(always)]
pub unsafe fn fence(call: Call) {
    #[cold]
    #[inline(never)]
    extern "C" fn slowly(call: Call) {
        if call.ctx != CtxHandle::INVALID {
            call.routine
                .observe(|| What::Fence(call.ctx), move |op| op.on(call.ctx)?.fence());
        }
    }
    match call.ctx.is_bare() {
        true => atomic::fence(Ordering::Release),
        false => slowly(call),
    }
}

#[inline(always)]
pub unsafe fn quiet(call: Call) {
    #[cold]
    #[inline(never)]
    extern "C" fn slowly(call: Call) {
        if call.ctx != CtxHandle::INVALID {
            call.routine
                .observe(|| What::Quiet(call.ctx), move |op| op.on(call.ctx)?.quiet());
        }
    }
    match call.ctx.is_bare() {
        true => atomic::fence(Ordering::SeqCst),
        false => slowly(call),
    }
}

pub unsafe fn quiet_pes(call: Call, pes: *const i32, count: usize) {
    if count == 0 || call.ctx == CtxHandle::INVALID {
        return;
    }
    // SAFETY: the caller's array has `count` elements.
    let pes = unsafe { std::slice::from_raw_parts(pes, count) };
    let what = || What::QuietPes(call.ctx, pes);
    call.routine.observe(what, |op| {
        let issuer = op.on(call.ctx)?;
        pes.iter()
            .try_for_each(|&pe| issuer.quiet_pe(issuer.world_pe(pe)?))
    });
}

/// `None`, with a warning that says why, if the components cannot make another.
pub fn create(routine: Routine, team: TeamHandle, options: i64) -> Option<CtxHandle> {
    if team == TeamHandle::INVALID {
        return None;
    }
    let is_private = options & PRIVATE != 0;
    let what = || What::CreateContext { team, is_private };
    let handle = |created: &Option<CtxHandle>| created.map_or(0, |ctx| ctx.0);
    routine.observe_result(what, handle, |op| {
        let shareable = options & (SERIALIZED | PRIVATE) == 0;
        let created = op
            .world
            .create_context(op.world.teams.get(team)?, shareable);
        Ok(created
            .inspect_err(|error| op.world.launcher.warn_alone(&format!("{routine}: {error}")))
            .ok())
    })
}

pub unsafe fn destroy(call: Call) {
    if call.ctx != CtxHandle::INVALID {
        let what = || What::DestroyContext(call.ctx);
        call.routine
            .observe(what, |op| op.destroy_context(call.ctx));
    }
}

pub unsafe fn team(call: Call) -> Option<TeamHandle> {
    (call.ctx != CtxHandle::INVALID).then(|| call.routine.run(|_| Ok(call.ctx.context()?.team)))
}

/// A session's options are hints that no component takes, so only the handle is checked.
pub unsafe fn session(call: Call) {
    // SAFETY: the caller's handle is the same.
    unsafe { team(call) };
}
