//! Waiting for, and testing, this PE's copies of words that others update.

use std::time::Duration;

use bytemuck::Pod;

use super::Sym;
use super::sym::{one, target};
use crate::routines::Routine;
use crate::routines::watch::{self, Operand, Set, Watched};

/// How a word must compare with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cmp {
    /// `==`
    Eq = 1,
    /// `!=`
    Ne,
    /// `>`
    Gt,
    /// `>=`
    Ge,
    /// `<`
    Lt,
    /// `<=`
    Le,
}

/// An integer of 2, 4 or 8 bytes.
pub trait Waitable: Pod + Ord + sealed::Waitable {}

mod sealed {
    pub trait Waitable: super::Watched {}
}

implement!(sealed::Waitable: i16, u16, i32, u32, i64, u64, isize, usize);
implement!(Waitable: i16, u16, i32, u32, i64, u64, isize, usize);

impl<T: Waitable> Sym<T> {
    /// Waits until this PE's copy compares so with `value`, and returns what it then holds. All that
    /// its writer ordered before that write can then be read.
    #[inline(always)]
    pub fn wait_until(&self, cmp: Cmp, value: T) -> T {
        watch::wait_until(
            routine!("Sym::wait_until"),
            one(self).unchecked(),
            cmp as i32,
            value,
        )
    }

    /// The same, or `None` if that has not happened within `limit`.
    pub fn wait_until_timeout(&self, cmp: Cmp, value: T, limit: Duration) -> Option<T> {
        let routine = routine!("Sym::wait_until_timeout");
        watch::wait_at_most(routine, one(self).unchecked(), cmp as i32, value, limit)
    }

    /// Whether [`wait_until`](Self::wait_until) would return at once. It may be called in a loop.
    #[inline(always)]
    pub fn test(&self, cmp: Cmp, value: T) -> bool {
        watch::test(
            routine!("Sym::test"),
            one(self).unchecked(),
            cmp as i32,
            value,
        )
    }
}

/// A condition on each of several words, to wait for all, any or some of them.
///
/// ```
/// use oxshmem::{Cmp, Watch};
///
/// oxshmem::run(|job| {
///     let ready = job.array::<u32>(job.n_pes())?;
///     (0..job.n_pes()).for_each(|pe| job.atomic_set(&ready[job.pe()], 1, pe));
///     let (mut watch, mut served) = (Watch::new(&ready, Cmp::Eq, 1), 0);
///     while let Some(pe) = watch.wait_any() {
///         watch.exclude(pe);
///         served += 1;
///     }
///     assert_eq!(served, job.n_pes());
///     oxshmem::Result::Ok(())
/// });
/// ```
pub struct Watch<'a, T> {
    words: &'a [Sym<T>],
    cmp: Cmp,
    values: Operand<'a, T>,
    /// Empty, or non-zero for each word that is left out.
    excluded: Vec<i32>,
}

impl<'a, T: Waitable> Watch<'a, T> {
    /// Compares every word with one value.
    pub fn new(words: &'a [Sym<T>], cmp: Cmp, value: T) -> Self {
        Self::with(words, cmp, Operand::Same(value))
    }

    /// Compares each word with a value of its own. Panics if the lengths differ.
    #[track_caller]
    pub fn each(words: &'a [Sym<T>], cmp: Cmp, values: &'a [T]) -> Self {
        assert_eq!(words.len(), values.len(), "each word needs one value");
        Self::with(words, cmp, Operand::Each(values))
    }

    fn with(words: &'a [Sym<T>], cmp: Cmp, values: Operand<'a, T>) -> Self {
        Self {
            words,
            cmp,
            values,
            excluded: Vec::new(),
        }
    }

    /// Leaves out the word at `index` from now on. Panics if there is none.
    #[track_caller]
    pub fn exclude(&mut self, index: usize) {
        self.excluded.resize(self.words.len(), 0);
        self.excluded[index] = 1;
    }

    /// Waits until every word satisfies its condition.
    pub fn wait_all(&self) {
        watch::wait_all(routine!("Watch::wait_all"), self.set())
    }

    /// Waits until one does, and returns its index. `None` if all are left out.
    pub fn wait_any(&self) -> Option<usize> {
        self.any(routine!("Watch::wait_any"), true)
    }

    /// Waits until one does, and returns the indices of all that do. Empty if all are left out.
    pub fn wait_some(&self) -> Vec<usize> {
        self.some(routine!("Watch::wait_some"), true)
    }

    /// Whether every word satisfies its condition now.
    pub fn test_all(&self) -> bool {
        watch::test_all(routine!("Watch::test_all"), self.set())
    }

    /// The index of one that does now.
    pub fn test_any(&self) -> Option<usize> {
        self.any(routine!("Watch::test_any"), false)
    }

    /// The indices of all that do now.
    pub fn test_some(&self) -> Vec<usize> {
        self.some(routine!("Watch::test_some"), false)
    }

    fn any(&self, routine: Routine, waits: bool) -> Option<usize> {
        Some(watch::any(routine, self.set(), waits)).filter(|&index| index != usize::MAX)
    }

    fn some(&self, routine: Routine, waits: bool) -> Vec<usize> {
        let mut found = Vec::new();
        watch::some(routine, self.set(), waits, &mut |_, index| {
            found.push(index)
        });
        found
    }

    fn set(&self) -> Set<'_, T> {
        Set {
            variables: target(self.words).unchecked(),
            count: self.words.len(),
            status: &self.excluded,
            comparison: self.cmp as i32,
            operand: self.values,
        }
    }
}
