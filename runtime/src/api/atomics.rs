//! Atomic operations, once for all types and for both ways of fetching.

use std::slice;

use bytemuck::Pod;

use super::sym::{dest, one};
use super::{Context, Scope, Sym, number};
use crate::routines::amo::{self, AmoKind};

/// An integer or a float of 4 or 8 bytes, which can be fetched, set and swapped atomically.
///
/// An operation that fetches is complete when it returns, and any other by the next quiet. They are
/// atomic against each other on one word, from any PE, but not against puts or [`Sym::set`].
///
/// ```
/// oxshmem::run(|job| {
///     let level = job.cell(0.5f64)?;
///     assert_eq!(job.atomic_swap(&level, 2.0, job.pe()), 0.5);
///     oxshmem::Result::Ok(())
/// });
/// ```
pub trait Atomic: Pod + sealed::Atomic {}

mod sealed {
    pub trait Atomic: Copy + Default {}
}

/// An integer of 4 or 8 bytes, which has every atomic operation. Sums wrap around.
///
/// ```
/// oxshmem::run(|job| {
///     let tickets = job.cell(0usize)?;
///     assert!(job.atomic_fetch_add(&tickets, 1, 0) < job.n_pes());
///     oxshmem::Result::Ok(())
/// });
/// ```
pub trait AtomicInteger: Atomic {}

implement!(sealed::Atomic: i32, u32, i64, u64, isize, usize, f32, f64);
implement!(Atomic: i32, u32, i64, u64, isize, usize, f32, f64);
implement!(AtomicInteger: i32, u32, i64, u64, isize, usize);

/// The operand and the value to compare with, from a method's own arguments.
macro_rules! operands {
    () => {
        (T::default(), T::default())
    };
    ($value:ident) => {
        ($value, T::default())
    };
    ($expected:ident, $value:ident) => {
        ($value, $expected)
    };
}

macro_rules! atomics {
    ($($kind:ident: $bound:ident, $effect:literal, $fetch:ident($($operand:ident),*) $(, $post:ident)?;)*) => {
        impl Context<'_> {$(
            #[doc = concat!($effect, ", and returns what it held before.")]
            #[inline(always)]
            pub fn $fetch<T: $bound>(&self, target: &Sym<T>, $($operand: T,)* pe: usize) -> T {
                let call = self.call(routine!("Context::", stringify!($fetch)));
                let (operand, compare) = operands!($($operand),*);
                amo::fetch(call, AmoKind::$kind, one(target), operand, compare, number(pe))
            }

            $(
                #[doc = concat!($effect, ", by the next quiet.")]
                #[inline(always)]
                pub fn $post<T: $bound>(&self, target: &Sym<T>, value: T, pe: usize) {
                    let call = self.call(routine!("Context::", stringify!($post)));
                    amo::post(call, AmoKind::$kind, one(target), value, number(pe))
                }
            )?
        )*}

        impl<'env> Scope<'env> {$(
            #[doc = concat!($effect, ". When the scope ends, `old` has what it held before.")]
            #[inline(always)]
            pub fn $fetch<T: $bound>(
                &self,
                old: &'env mut T,
                target: &'env Sym<T>,
                $($operand: T,)*
                pe: usize,
            ) {
                let call = self.call(routine!("Scope::", stringify!($fetch)));
                let (operand, compare) = operands!($($operand),*);
                let (old, target) = (dest(slice::from_mut(old)).0, one(target).unchecked());
                amo::fetch_nbi(call, AmoKind::$kind, old, target, operand, compare, number(pe))
            }
        )*}
    };
}

atomics! {
    Fetch: Atomic, "Reads `target` of `pe` atomically", atomic_fetch();
    Swap: Atomic, "Stores `value` in `target` of `pe`", atomic_swap(value), atomic_set;
    CompareSwap: AtomicInteger, "Stores `value` in `target` of `pe` if that holds `expected`",
        atomic_compare_swap(expected, value);
    Add: AtomicInteger, "Adds `value` to `target` of `pe`", atomic_fetch_add(value), atomic_add;
    And: AtomicInteger, "Keeps only the bits of `value` in `target` of `pe`",
        atomic_fetch_and(value), atomic_and;
    Or: AtomicInteger, "Sets the bits of `value` in `target` of `pe`",
        atomic_fetch_or(value), atomic_or;
    Xor: AtomicInteger, "Flips the bits of `value` in `target` of `pe`",
        atomic_fetch_xor(value), atomic_xor;
}
