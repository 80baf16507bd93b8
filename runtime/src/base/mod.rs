//! What every layer uses. It knows nothing of a job.

mod by_pe;
mod error;
pub mod frames;
mod ordering;
pub(crate) mod os;
pub(crate) mod params;
mod pes;
pub(crate) mod process;
mod published;
mod routine;
mod shape;
mod shared;

use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::by_pe::ByPe;
pub(crate) use self::error::bail;
pub use self::error::{Cause, Error, Result};
pub(crate) use self::ordering::acquiring;
pub(crate) use self::pes::Pes;
pub use self::published::Unused;
pub(crate) use self::published::{Chain, Published, PublishedList};
pub use self::routine::Routine;
pub use self::shape::Shape;
pub(crate) use self::shared::{Bytes, Plain, Shared, SharedMemory, shared, zeroed};

/// A panic ends the job, so poisoned data is only ever seen on the way out.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same on every PE.
pub(crate) fn hash(value: impl Hash) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(value)
}
