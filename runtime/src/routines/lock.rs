//! Locks.

use super::library::Library;
use crate::base::{Result, Routine};
use crate::memory::fast::Target;
pub use crate::observe::LockAction;
use crate::observe::What;
use crate::rma::{CtxHandle, Lock, TicketLock};

#[inline(always)]
fn with(
    routine: Routine,
    action: LockAction,
    lock: Target<false>,
    body: impl FnOnce(&Library, Lock<'_>) -> Result<bool>,
) -> bool {
    routine.observe_result(
        || What::Lock(action, lock.address(), 8),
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

/// The same three on a lock of 4 bytes. Returns whether this PE has just got it.
pub fn by_ticket(routine: Routine, action: LockAction, lock: Target<false>) -> bool {
    routine.observe_result(
        || What::Lock(action, lock.address(), 4),
        |&is_ours: &bool| Some(is_ours.into()),
        |library| {
            let lock = TicketLock::at(CtxHandle::DEFAULT.context()?, lock.address())?;
            match action {
                LockAction::Set => lock.set().map(|()| true),
                LockAction::Test => Ok(lock.test()? || library.waits.idle().map(|()| false)?),
                LockAction::Clear => library
                    .complete_default()
                    .and_then(|()| lock.clear())
                    .map(|()| false),
            }
        },
    )
}
