//! Waiting for, and testing, this PE's copies of words that others update.

use bytemuck::Pod;

use super::Sym;
use super::sym::start_of;
use crate::raw::Routine;
use crate::raw::watch::{self, Operand, Set, Watched};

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
            self.as_ptr(),
            cmp as i32,
            value,
        )
    }

    /// Whether [`wait_until`](Self::wait_until) would return at once. It may be called in a loop.
    #[inline(always)]
    pub fn test(&self, cmp: Cmp, value: T) -> bool {
        watch::test(routine!("Sym::test"), self.as_ptr(), cmp as i32, value)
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
    values: Values<'a, T>,
    /// Empty, or non-zero for each word that is left out.
    excluded: Vec<i32>,
}

enum Values<'a, T> {
    Same(T),
    Each(&'a [T]),
}

impl<'a, T: Waitable> Watch<'a, T> {
    /// Compares every word with one value.
    pub fn new(words: &'a [Sym<T>], cmp: Cmp, value: T) -> Self {
        Self::with(words, cmp, Values::Same(value))
    }

    /// Compares each word with a value of its own. Panics if the lengths differ.
    #[track_caller]
    pub fn each(words: &'a [Sym<T>], cmp: Cmp, values: &'a [T]) -> Self {
        assert_eq!(words.len(), values.len(), "each word needs one value");
        Self::with(words, cmp, Values::Each(values))
    }

    fn with(words: &'a [Sym<T>], cmp: Cmp, values: Values<'a, T>) -> Self {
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
        // SAFETY: the set's arrays have one entry for each word.
        unsafe { watch::wait_all(routine!("Watch::wait_all"), self.set()) }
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
        // SAFETY: the set's arrays have one entry for each word.
        unsafe { watch::test_all(routine!("Watch::test_all"), self.set()) }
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
        // SAFETY: the set's arrays have one entry for each word.
        Some(unsafe { watch::any(routine, self.set(), waits) }).filter(|&index| index != usize::MAX)
    }

    fn some(&self, routine: Routine, waits: bool) -> Vec<usize> {
        let mut found = vec![0; self.words.len()];
        // SAFETY: `found` and the set's arrays have one entry for each word.
        let count = unsafe { watch::some(routine, self.set(), found.as_mut_ptr(), waits) };
        found.truncate(count);
        found
    }

    fn set(&self) -> Set<T> {
        Set {
            variables: start_of(self.words),
            count: self.words.len(),
            status: match self.excluded.is_empty() {
                true => std::ptr::null(),
                false => self.excluded.as_ptr(),
            },
            comparison: self.cmp as i32,
            operand: match self.values {
                Values::Same(value) => Operand::Same(value),
                Values::Each(values) => Operand::Each(values.as_ptr()),
            },
        }
    }
}
