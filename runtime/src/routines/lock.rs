//! Locks.

use super::library::Library;
use crate::base::{Result, Routine};
use crate::memory::fast::Target;
use crate::observe::{LockAction, What};
use crate::rma::{CtxHandle, Lock};

#[inline(always)]
fn with(
    routine: Routine,
    action: LockAction,
    lock: Target<false>,
    body: impl FnOnce(&Library, Lock<'_>) -> Result<bool>,
) -> bool {
    routine.observe_result(
        || What::Lock(action, lock.address()),
        |&is_ours: &bool| Some(is_ours.into()),
        #[inline(always)]
        |library| {
            body(
                library,
                Lock::at(CtxHandle::DEFAULT.context()?, lock.address())?,
            )
        },
    )
}

pub fn set(routine: Routine, lock: Target<false>) {
    with(
        routine,
        LockAction::Set,
        lock,
        #[inline(always)]
        |_, lock| lock.set().map(|()| true),
    );
}

/// Returns whether it got the lock.
pub fn test(routine: Routine, lock: Target<false>) -> bool {
    with(routine, LockAction::Test, lock, |library, lock| {
        Ok(lock.test()? || library.waits.idle().map(|()| false)?)
    })
}

pub fn clear(routine: Routine, lock: Target<false>) {
    // In an idle context the atomic that hands the lock on is itself a full fence.
    with(
        routine,
        LockAction::Clear,
        lock,
        #[inline(always)]
        |library, lock| {
            library.complete_default()?;
            lock.clear().map(|()| false)
        },
    );
}
