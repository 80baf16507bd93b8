//! Locks.

use super::array::sealed::{Block, Key};
use super::{Sym, SymArray, SymCell};
use crate::routines::{Target, lock};

/// A lock that one PE of the job, or of a space's team, holds at a time, in the order of their asking.
///
/// ```
/// oxshmem::run(|job| {
///     let (mut lock, total) = (job.create_lock()?, job.cell(0usize)?);
///     {
///         let _held = lock.acquire();
///         job.store(&total, job.load(&total, 0) + 1, 0);
///     }
///     job.barrier();
///     assert_eq!(job.load(&total, 0), job.n_pes());
///     oxshmem::Result::Ok(())
/// });
/// ```
pub struct Lock<'job>(pub(super) SymCell<'job, i64>);

impl Lock<'_> {
    /// Waits for the lock.
    #[inline]
    pub fn acquire(&mut self) -> LockGuard<'_> {
        lock::set(routine!("Lock::acquire"), Target::new(self.0.as_ptr()));
        LockGuard(&self.0)
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_acquire(&mut self) -> Option<LockGuard<'_>> {
        lock::test(routine!("Lock::try_acquire"), Target::new(self.0.as_ptr()))
            .then(|| LockGuard(&self.0))
    }
}

impl Block for Lock<'_> {
    type Element = i64;

    fn array(&self, key: Key) -> &SymArray<'_, i64> {
        self.0.array(key)
    }
}

/// Holds a [`Lock`]. Dropping it completes the default context's operations, and lets go.
#[must_use = "the lock is released when this is dropped"]
pub struct LockGuard<'lock>(&'lock Sym<i64>);

impl Drop for LockGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        lock::clear(routine!("LockGuard::drop"), Target::new(self.0.as_ptr()));
    }
}
