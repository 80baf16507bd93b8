//! Gives each collective call to a component of the scoll framework. It knows no algorithm, and nothing
//! of teams' handles or lifetimes.

mod call;
pub(crate) mod combine;
mod device;
mod group;
mod halves;
mod members;
mod nodes;
mod ring;
mod storage;
mod uneven;

use std::sync::{Arc, OnceLock};

pub use self::call::{Collective, Operation, Scan};
pub(crate) use self::group::Group;
use self::nodes::Nodes;
pub(crate) use self::storage::{NodeMemory, Slots};
pub(crate) use self::uneven::Blocks;
use crate::rma::Context;

/// What all of a PE's groups share.
pub(crate) struct Common {
    pub context: Arc<Context>,
    node_memory: NodeMemory,
    /// Start-up finds it out.
    nodes: OnceLock<Nodes>,
    device_scolls: device::Loaded,
}

impl Common {
    pub fn new(context: Arc<Context>, node_memory: NodeMemory) -> Arc<Self> {
        Arc::new(Self {
            context,
            node_memory,
            nodes: OnceLock::new(),
            device_scolls: OnceLock::new(),
        })
    }
}
