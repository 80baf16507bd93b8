//! The call that a thread is in.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::caller::Chain;
use super::event::{Event, What};
use crate::base::Routine;

/// Also true outside initialization, so that a call that comes then can be described.
static IS_ON: AtomicBool = AtomicBool::new(true);

thread_local!(static CURRENT: Cell<Option<Event>> = const { Cell::new(None) });

#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub(crate) fn set_on(is_on: bool) {
    IS_ON.store(is_on, Relaxed);
}

/// A call that does not describe itself is known by `routine`.
pub(super) fn event(routine: Routine) -> Event {
    let unknown = || Event {
        routine,
        callers: Chain::by_unwinding(),
        what: What::Other,
    };
    CURRENT.get().unwrap_or_else(unknown)
}

/// A call that is current until it is left. After an error that ends the job it never is, so that
/// the message can show it.
pub(crate) struct Entered(pub Event);

impl Entered {
    /// `None` within another call.
    #[inline(never)]
    pub fn new(routine: Routine, what: What) -> Option<Self> {
        CURRENT.get().is_none().then(|| {
            let event = Event {
                routine,
                callers: Chain::of(routine, &what),
                what,
            };
            CURRENT.set(Some(event));
            Self(event)
        })
    }

    pub fn leave(self) {
        CURRENT.set(None);
    }
}
