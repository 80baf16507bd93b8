//! The owners of blocks of symmetric memory.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::{fmt, slice};

use bytemuck::Pod;

use super::Sym;
use crate::routines::alike::Home;

/// An array that every PE of a [`Space`](crate::Space) has, at the same symmetric address.
///
/// It dereferences to `[Sym<T>]`. Freeing is collective, so dropping one does not free it: its
/// memory stays until [`Job::free`](crate::Job::free) or the end of the run.
#[must_use = "its memory stays allocated until it is given to `free`"]
pub struct SymArray<'space, T> {
    pub(super) start: NonNull<T>,
    pub(super) len: usize,
    pub(super) home: Home,
    pub(super) borrow: PhantomData<&'space [Sym<T>]>,
}

// SAFETY: it gives only what a `&[Sym<T>]` does, except to its space, which stays on one thread.
unsafe impl<T: Pod> Send for SymArray<'_, T> {}
// SAFETY: the same.
unsafe impl<T: Pod> Sync for SymArray<'_, T> {}

impl<T> Deref for SymArray<'_, T> {
    type Target = [Sym<T>];

    #[inline(always)]
    fn deref(&self) -> &[Sym<T>] {
        // SAFETY: the block is allocated while its owner lives. On a device the CPU cannot read it,
        // and the compiler invents no access to the inside of an `UnsafeCell`.
        unsafe { slice::from_raw_parts(self.start.as_ptr().cast(), self.len) }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for SymArray<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// A [`SymArray`] of one element, which dereferences to that [`Sym<T>`].
///
/// ```
/// oxshmem::run(|job| {
///     let counter = job.cell(10u64)?;
///     job.atomic_add(&counter, 1, 0);
///     job.barrier();
///     assert_eq!(job.load(&counter, 0), 10 + job.n_pes() as u64);
///     oxshmem::Result::Ok(())
/// });
/// ```
#[must_use = "its memory stays allocated until it is given to `free`"]
pub struct SymCell<'space, T>(pub(super) SymArray<'space, T>);

impl<T> Deref for SymCell<'_, T> {
    type Target = Sym<T>;

    #[inline(always)]
    fn deref(&self) -> &Sym<T> {
        // SAFETY: a cell's array has one element.
        unsafe { self.0.get_unchecked(0) }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for SymCell<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// What can be freed: a [`SymArray`], a [`SymCell`] or a [`Lock`](crate::Lock).
pub trait Symmetric: sealed::Block {}

impl<B: sealed::Block> Symmetric for B {}

pub(super) mod sealed {
    use super::{Pod, SymArray, SymCell};

    /// A bound on [`Symmetric`](super::Symmetric) lends its supertrait's methods to any crate, but
    /// only this one can make the argument.
    pub struct Key(pub(in crate::api) ());

    pub trait Block {
        type Element: Pod;

        fn array(&self, _: Key) -> &SymArray<'_, Self::Element>;
    }

    impl<T: Pod> Block for SymArray<'_, T> {
        type Element = T;

        fn array(&self, _: Key) -> &SymArray<'_, T> {
            self
        }
    }

    impl<T: Pod> Block for SymCell<'_, T> {
        type Element = T;

        fn array(&self, _: Key) -> &SymArray<'_, T> {
            &self.0
        }
    }
}
