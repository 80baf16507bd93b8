//! A context's way into each selected component.

use std::sync::Arc;

use oxshmem_framework as framework;
use oxshmem_framework::{AtomicChannel, Channel, Result, Sharing};

use crate::mca::Components;

/// A context's objects in the components, in the order in which they are dropped.
pub(super) struct Paths {
    pub order: Arc<dyn framework::Context>,
    pub atomics: Arc<dyn AtomicChannel>,
    /// One for each spml: the first serves the node, the last is the transport.
    pub channels: Vec<Arc<dyn Channel>>,
}

impl Paths {
    pub fn open(components: &Components, sharing: Sharing) -> Result<Self> {
        let channels = components
            .spmls
            .iter()
            .map(|spml| spml.open_channel(sharing));
        let channels = channels.collect::<Result<Vec<_>>>()?;
        let atomics = components
            .atomic
            .open_channel(channels[channels.len() - 1].clone())?;
        Ok(Self {
            order: components.ctx.create(channels.clone(), atomics.clone())?,
            atomics,
            channels,
        })
    }

    pub fn transport(&self) -> &dyn Channel {
        &*self.channels[self.channels.len() - 1]
    }
}
