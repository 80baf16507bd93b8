//! The device contexts that exist.

use std::sync::Arc;

use oxshmem_framework::{DeviceContext, DeviceCtx};

use super::files;
use crate::base::{Result, lock};
use crate::rma::Context;
use crate::routines::library::Library;
use crate::team::TeamHandle;

pub(crate) struct Live {
    pub context: Arc<dyn DeviceContext>,
    pub handle: Vec<u8>,
    /// The one on which its proxy issues.
    pub host_context: Arc<Context>,
    /// The address of its block in its space.
    pub scratch: usize,
    pub arena: u64,
    pub team: TeamHandle,
    pub _component: Arc<dyn DeviceCtx>,
}

impl Live {
    pub fn end(self) -> Result<()> {
        files::forget_default(&self.handle);
        self.context.close()?;
        self.host_context.quiet()
    }
}

/// Ends those that are left on one arena, or on all.
pub(in crate::routines) fn end(library: &Library, arena: Option<u64>) -> Result<()> {
    let is_left = |live: &mut Live| arena.is_none_or(|arena| arena == live.arena);
    let left = Vec::from_iter(lock(&library.device_contexts).extract_if(.., is_left));
    left.into_iter().map(Live::end).fold(Ok(()), Result::and)
}
