//! Non-blocking calls, whose buffers stay borrowed until they are complete.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Context, Holds, Signal, Sink, Sym, rma};
use crate::routines::{Call, Routine, contexts};

/// Starts operations that are complete when [`Context::scope`] returns.
///
/// Until then their buffers stay borrowed.
pub struct Scope<'env> {
    context: &'env Context<'env>,
    /// Invariant, or a shorter borrow could pass for one that outlasts the scope.
    env: PhantomData<&'env mut &'env ()>,
}

impl Context<'_> {
    /// Runs `body`, and then a [`quiet`](Self::quiet), which completes all that `body` started.
    ///
    /// ```
    /// oxshmem::run(|job| {
    ///     let array = job.array::<u32>(4)?;
    ///     let mut copies = vec![[9; 4]; job.n_pes()];
    ///     job.scope(|scope| {
    ///         for (pe, copy) in copies.iter_mut().enumerate() {
    ///             scope.get(copy, &array, pe);
    ///         }
    ///     });
    ///     assert_eq!(copies[0], [0; 4]);
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    #[inline(always)]
    pub fn scope<'env, R>(&'env self, body: impl FnOnce(&Scope<'env>) -> R) -> R {
        /// Also when `body` panics.
        struct QuietOnDrop(Call);

        impl Drop for QuietOnDrop {
            #[inline(always)]
            fn drop(&mut self) {
                contexts::quiet(self.0);
            }
        }

        let _quiet = QuietOnDrop(self.call(routine!("Context::scope")));
        body(&Scope {
            context: self,
            env: PhantomData,
        })
    }
}

impl<'env> Scope<'env> {
    #[inline(always)]
    pub(super) fn call(&self, routine: Routine) -> Call {
        self.context.call(routine)
    }

    /// Starts a [put](Context::put).
    #[inline(always)]
    #[track_caller]
    pub fn put<T: Pod, S: Holds<T>>(&self, dest: &'env [Sym<T>], source: &'env [S], pe: usize) {
        rma::put::<T, S, true>(self.call(routine!("Scope::put")), dest, source, pe);
    }

    /// Starts a [get](Context::get).
    #[inline(always)]
    #[track_caller]
    pub fn get<T: Pod>(&self, dest: impl Sink<T> + 'env, source: &'env [Sym<T>], pe: usize) {
        rma::get::<T, true>(self.call(routine!("Scope::get")), dest, source, pe);
    }

    /// Starts a [put with a signal](Context::put_signal).
    #[inline(always)]
    #[track_caller]
    pub fn put_signal<T: Pod, S: Holds<T>>(
        &self,
        dest: &'env [Sym<T>],
        source: &'env [S],
        word: &'env Sym<u64>,
        signal: Signal,
        pe: usize,
    ) {
        let call = self.call(routine!("Scope::put_signal"));
        rma::put_signal::<T, S, true>(call, dest, source, word, signal, pe);
    }
}
