//! Check mode: finds the program's mistakes, and says where they are.

use std::sync::OnceLock;

use oxshmem_framework::{Error, Result};

use crate::config::RuntimeParams;
use crate::failure::{Op, Routine};
use crate::mca;
use crate::observe::{self, Event, Observer};

/// It outlives finalization, for the calls that come too late.
static IS_ASKED_FOR: OnceLock<bool> = OnceLock::new();

pub(crate) struct Checker {}

impl Checker {
    pub fn new(params: &RuntimeParams) -> Option<Self> {
        IS_ASKED_FOR.get_or_init(|| params.check);
        params.check.then_some(Self {})
    }
}

impl Observer for Checker {
    fn before(&self, _: Op, _: &Event) -> Result<()> {
        Ok(())
    }

    fn after(&self, _: Op, _: &Event, _: usize) -> Result<()> {
        Ok(())
    }

    fn finish(&self, _: Op) -> Result<()> {
        Ok(())
    }
}

/// The message for a routine that fails. In check mode its first line ends with the call.
pub(crate) fn report(routine: Routine, error: &Error) -> String {
    let before_initialization = || {
        let registry = mca::registry(&mca::own_launch()).ok()?;
        let params: RuntimeParams = registry.settings().read("shmem").ok()?;
        Some(params.check)
    };
    let mut text = format!("{routine}: {error}");
    if IS_ASKED_FOR.get().copied().or_else(before_initialization) == Some(true) {
        let call = format!("; in {}", observe::current_event(routine));
        text.insert_str(text.find('\n').unwrap_or(text.len()), &call);
    }
    text
}
