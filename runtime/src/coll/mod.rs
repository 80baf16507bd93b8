//! Collectives over a group of PEs. It knows nothing of teams' handles or lifetimes.
//!
//! `flat` has a version of each that works on any transport, `on_node` a faster one for shared memory,
//! and `staged` one for memory that the CPU cannot reach. A `group` composes them.

mod call;
pub(crate) mod combine;
mod flags;
mod flat;
mod group;
mod on_node;
mod plan;
mod staged;

use std::sync::{Arc, OnceLock};

pub use self::call::{Collective, Operation, Scan};
pub use self::combine::Reduction;
pub(crate) use self::flags::{FlagMemory, Flags};
pub(crate) use self::group::Group;
pub(crate) use self::on_node::OnNode;
pub(crate) use self::plan::Slots;
use crate::base::Pes;
use crate::rma::Context;

/// What all of a PE's groups share.
pub(crate) struct Collectives {
    pub context: Arc<Context>,
    flags: FlagMemory,
    /// The first PE of each run of consecutive PEs that can load from and store to each other. With
    /// the usual placement a run is a node. They take memory for each node rather than each PE.
    nodes: OnceLock<Pes>,
    /// The sizes at which algorithms change. They are the same on every PE.
    eager_limit: usize,
    reduce_split: usize,
}

impl Collectives {
    pub fn new(context: Arc<Context>, flags: FlagMemory) -> Arc<Self> {
        let params = &context.memory.job.params;
        Arc::new(Self {
            eager_limit: params.eager_limit(),
            reduce_split: params.coll_reduce_split.get() as usize,
            nodes: OnceLock::new(),
            context,
            flags,
        })
    }
}
