//! What every network transport needs besides its own library.
//!
//! A transport makes one [`Base`], implements [`Worker`] for whatever its library polls, keeps those
//! in a [`Pool`], and starts a [`ProgressThread`] that serves them while the program does not.

mod adapters;
mod base;
mod bounce;
mod lease;
mod pool;
mod progress;
mod regions;
mod request;
mod sibling;
mod signals;
mod timeout;
mod waiter;
mod worker;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use adapters::{active_rdma_ports, defer_to_libfabric};
pub use base::Base;
pub use bounce::BounceBuffers;
pub use pool::{Assigned, Pool};
pub use progress::{ProgressThread, Turn};
pub use regions::Regions;
pub use request::{AMO_KINDS, Message, request};
pub use sibling::{Shared, Sibling};
pub use signals::{spawn_without_signals, without_signals};
pub use timeout::Timeout;
pub use waiter::Waiter;
pub use worker::{Driver, Locked, Worker};

/// Ignores poison: a panic ends the job, so nobody goes on to rely on what it left behind.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Splits `len` bytes into pieces of at most `largest`.
#[inline]
pub fn pieces(len: usize, largest: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..len).step_by(largest);
    starts.map(move |start| start..len.min(start + largest))
}
