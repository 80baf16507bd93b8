#![doc = include_str!("../../docs/rust.md")]

// The layers, from the lowest. Each imports only those before it: see docs/architecture.md.

mod base;

mod job;

mod wait;

mod memory;

mod rma;

mod coll;

mod team;

mod comm;

mod world;

mod observe;

#[doc(hidden)]
pub mod routines;

#[warn(missing_docs)]
mod api;

/// Plain data, which is valid for any bits. Derive it for your own types with `bytemuck`.
pub use bytemuck::Pod;

pub use self::api::{
    Atomic, AtomicInteger, Cmp, Communicator, Context, Holds, Job, Local, Lock, LockGuard, Outcome,
    Scope, Signal, Sink, Space, Strides, Sym, SymArray, SymCell, Symmetric, Team, UniqueId,
    Waitable, Watch, kinds, run, test,
};
pub use self::base::{Cause, Error};
pub use self::coll::combine::Complex;
#[doc(hidden)]
pub use self::observe::trace;

/// Ending a closure with `oxshmem::Result::Ok(())` tells the compiler what its `?` converts to.
pub type Result<T> = std::result::Result<T, Error>;

/// The operators of [`Team::reduce`].
pub mod op {
    pub use crate::coll::combine::{And, Max, Min, Operator, Or, Prod, Sum, Xor};
}

/// How a PE selects its components and sees its node, for `oshinfo` and `oshrun`.
#[doc(hidden)]
pub mod mca {
    pub use crate::job::{Components, Machine, Record, must_agree, registry};
}
