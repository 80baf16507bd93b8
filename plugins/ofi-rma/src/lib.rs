//! spml `ofi` and atomic `ofi`: Slingshot, EFA, verbs and TCP, through libfabric.
//!
//! A channel issues through a [`worker`], which keeps a [`queue`] for each PE that it has used. An
//! operation is either one of the provider's or an entry of a message, which the target's
//! [`responder`] performs. Peers address only a PE's first worker.
//!
//! The calls between a channel and a system call are inlined, since the processor mispredicts each
//! return after one.

mod atomic;
mod channel;
mod endpoint;
mod library;
mod network;
mod pacing;
mod params;
mod port;
mod provider;
mod queue;
mod responder;
mod spml;
mod wire;
mod worker;

oxshmem_framework::plugin! {
    /// Transfers through libfabric: Slingshot, EFA, verbs or TCP.
    spml "ofi" => spml::Ofi, priority 30;
    /// The network adapter's atomics if it has them all, or else the target processor's.
    atomic "ofi" => atomic::OfiAtomic, priority 30;
}
