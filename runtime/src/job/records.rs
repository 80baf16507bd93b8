//! What each PE shows to the rest of its node, for waiting and for ending.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use crate::base::{Shared, shared};

/// By rank in the node.
pub(crate) type Records = Arc<[Shared<PeRecord>]>;

shared! {
    /// Processors fetch cache lines in pairs.
    #[repr(align(128))]
    pub(crate) struct PeRecord {
        /// How many are asleep until this PE wakes them.
        pub sleepers: AtomicU32,
        /// How far it has come in finalizing.
        pub progress: AtomicU32,
        /// Its exit thread sleeps on this.
        pub alarm: AtomicU32,
        /// The process's number and its namespace, under a launcher that may let a death pass.
        pub process: AtomicI32,
        pub namespace: AtomicU64,
        /// Only the first PE's is used.
        pub verdict: AtomicU64,
    }
}
