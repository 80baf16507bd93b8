//! Many operations on one PE at once. Those for its service travel together.

use oxshmem_framework::{Amo, Strided};

use super::context::Context;
use super::route::Route;
use crate::base::Result;
use crate::memory::{Access, Direction, Local, Symmetric};

#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub target: Symmetric<'a>,
    pub action: Action<'a>,
    pub follows_fence: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    /// Blocks of a shape, which the target and these bytes span.
    Move(Direction, Local<'a>, Strided),
    /// With the place for the old value, if that is wanted.
    Atomic(Amo, Option<Local<'a>>),
}

impl<'a> Step<'a> {
    pub fn new(target: Symmetric<'a>, action: Action<'a>) -> Self {
        Self {
            target,
            action,
            follows_fence: false,
        }
    }
}

impl Context {
    /// They are complete at the next quiet.
    pub fn issue(&self, steps: &[Step<'_>], pe: u32) -> Result<()> {
        // The steps from `first` on are for the service, which keeps their order.
        let (mut first, mut is_unfenced) = (0, false);
        for (index, step) in steps.iter().enumerate() {
            if step.follows_fence && std::mem::take(&mut is_unfenced) {
                self.fence()?;
            }
            let access = match step.action {
                Action::Move(..) => Access::Rma,
                Action::Atomic(..) => Access::Amo,
            };
            let is_served = matches!(self.route(access, step.target, pe)?, Route::Service);
            if !is_served || step.target.arena().id != steps[first].target.arena().id {
                self.stage(&steps[first..index], pe)?;
                first = index + usize::from(!is_served);
            }
            match step.action {
                _ if is_served => continue,
                Action::Move(direction, local, shape) => {
                    self.transfer_strided(direction, step.target, local, shape, pe)?
                }
                Action::Atomic(amo, None) => self.post(step.target, amo, pe)?,
                Action::Atomic(amo, Some(result)) => {
                    self.fetch_into(result, step.target, amo, pe)?
                }
            }
            is_unfenced = true;
        }
        self.stage(&steps[first..], pe)
    }
}
