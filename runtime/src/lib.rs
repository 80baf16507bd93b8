#![doc = include_str!("../../docs/rust.md")]
#![warn(missing_docs)]

// `api` and the C library are thin layers over `raw`, whose operations try the `direct` table and
// otherwise go through a `context` to the components that `mca` selected.
mod api;
mod check;
mod collectives;
mod config;
mod context;
mod copy;
mod descriptors;
mod direct;
mod exit;
#[doc(hidden)]
pub mod extensions;
mod failure;
#[doc(hidden)]
pub mod inline;
#[doc(hidden)]
pub mod kernels;
pub mod kinds;
mod launcher;
#[doc(hidden)]
pub mod mca;
mod memory;
mod node;
mod observe;
mod polling;
#[doc(hidden)]
pub mod raw;
mod spaces;
mod team;
#[doc(hidden)]
pub mod trace;
mod transfer;
mod wait;
mod with_mpi;
mod world;
mod yielding;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Plain data, which is valid for any bits. Derive it for your own types with `bytemuck`.
pub use bytemuck::Pod;

pub use self::api::{
    Atomic, AtomicInteger, Cmp, Context, Holds, Job, Local, Lock, LockGuard, Outcome, Scope,
    Signal, Sink, Space, Strides, Sym, SymArray, SymCell, Symmetric, Team, Waitable, Watch, run,
    test,
};
pub use self::collectives::combine::Complex;
pub use self::kinds::{Cause, Error};

/// Ending a closure with `oxshmem::Result::Ok(())` tells the compiler what its `?` converts to.
pub type Result<T> = std::result::Result<T, Error>;

/// The operators of [`Team::reduce`].
pub mod op {
    pub use crate::collectives::combine::{And, Max, Min, Operator, Or, Prod, Sum, Xor};
}

/// A panic ends the job, so poisoned data is only ever seen on the way out.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
