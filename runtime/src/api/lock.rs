//! Locks over the whole job.

use super::array::sealed::{Block, Key};
use super::{Sym, SymArray, SymCell};
use crate::raw::lock;

/// A lock that one PE of the job holds at a time, in the order of their asking.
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
///
/// A PE cannot wait for itself:
///
/// ```compile_fail,E0499
/// oxshmem::run(|job| {
///     let mut lock = job.create_lock().unwrap();
///     let (first, second) = (lock.acquire(), lock.acquire());
/// });
/// ```
pub struct Lock<'job>(pub(super) SymCell<'job, i64>);

impl Lock<'_> {
    /// Waits for the lock.
    #[inline]
    pub fn acquire(&mut self) -> LockGuard<'_> {
        lock::set(routine!("Lock::acquire"), self.0.as_ptr());
        LockGuard(&self.0)
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_acquire(&mut self) -> Option<LockGuard<'_>> {
        lock::test(routine!("Lock::try_acquire"), self.0.as_ptr()).then(|| LockGuard(&self.0))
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
        lock::clear(routine!("LockGuard::drop"), self.0.as_ptr());
    }
}
