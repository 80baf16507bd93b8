//! spml `ib` and atomic `ib`: InfiniBand and RoCE, directly on libibverbs.
//!
//! A context issues through a [`lane`], which holds one [`connection`] to each PE that it has
//! used. A connection works in one direction: its far end belongs to the target's [`responder`],
//! which the [`progress`] thread runs.

mod atomic;
mod connection;
mod datagram;
mod device;
mod engine;
mod incidents;
mod lane;
mod link;
mod memory;
mod operation;
mod params;
mod progress;
mod queue;
mod responder;
mod spml;
mod stream;
mod verbs;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

oxshmem_framework::plugin! {
    /// RDMA writes and reads over InfiniBand or RoCE.
    spml "ib" => spml::Ib, priority 40;
    /// The RDMA device's atomics on 8 bytes, and the target processor's on 4.
    atomic "ib" => atomic::IbAtomic, priority 40;
}

/// Poison means a panic, and the job is ending.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
