//! An OpenSHMEM 1.6 runtime.
//!
//! `raw` holds the operations on raw addresses that the C API is a thin layer over. Each tries the
//! `direct` table and otherwise goes through a `context` to the components that `mca` selected.

mod check;
mod collectives;
mod config;
mod context;
mod copy;
mod direct;
mod exit;
#[doc(hidden)]
pub mod extensions;
mod failure;
#[doc(hidden)]
pub mod kernels;
pub mod kinds;
mod launcher;
#[doc(hidden)]
pub mod mca;
mod memory;
mod node;
mod observe;
#[doc(hidden)]
pub mod raw;
mod spaces;
mod team;
#[doc(hidden)]
pub mod trace;
mod wait;
mod world;
mod yielding;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the job, so poisoned data is only ever seen on the way out.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
