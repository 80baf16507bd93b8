//! spml `ib` and atomic `ib`: InfiniBand and RoCE, directly on libibverbs.
//!
//! A context issues through a [`lane`], which holds one [`connection`] to each PE that it has
//! used. A connection works in one direction: its far end belongs to the target's [`responder`],
//! which the progress thread runs.

mod atomic;
mod channel;
mod completions;
mod connection;
mod datagram;
mod device;
mod events;
mod lane;
mod memory;
mod network;
mod operation;
mod params;
mod queue;
mod responder;
mod spml;
mod verbs;
mod wire;

oxshmem_framework::plugin! {
    /// RDMA writes and reads over InfiniBand or RoCE.
    spml "ib" => spml::Ib, priority 40;
    /// The RDMA device's atomics on 8 bytes, and the target processor's on 4.
    atomic "ib" => atomic::IbAtomic, priority 40;
}
