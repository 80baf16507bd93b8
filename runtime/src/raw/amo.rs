//! Atomic memory operations.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU32, AtomicU64};

pub use oxshmem_framework::AmoKind;
use oxshmem_framework::{Amo, SpanMut};

use super::Call;
use crate::direct::{self, Access, Purpose};
use crate::observe::{Atomic, Fetched, What};
use crate::polling;

/// A type of 4 or 8 bytes that atomics work on.
pub trait Word: Copy + Default {
    /// Zero-extended.
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! words {
    ($($type:ty as $bits:ty),*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn to_bits(self) -> u64 {
                <$bits>::from_ne_bytes(self.to_ne_bytes()).into()
            }

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                Self::from_ne_bytes((bits as $bits).to_ne_bytes())
            }
        }
    )*};
}

words!(
    i32 as u32,
    u32 as u32,
    f32 as u32,
    i64 as u64,
    u64 as u64,
    f64 as u64,
    isize as u64,
    usize as u64
);

#[inline(always)]
pub(super) fn amo<T: Word>(kind: AmoKind, operand: T, compare: T) -> Amo {
    Amo {
        kind,
        operand: operand.to_bits(),
        compare: compare.to_bits(),
    }
}

/// Whether `amo` left a word that held `old` as it was, like each failed try at a spin lock.
#[inline]
fn changes_nothing(amo: Amo, old: u64) -> bool {
    match amo.kind {
        AmoKind::Fetch => true,
        AmoKind::Swap => amo.operand == old,
        AmoKind::CompareSwap => amo.compare != old || amo.operand == old,
        AmoKind::Add | AmoKind::Xor => amo.operand == 0,
        AmoKind::And => amo.operand & old == old,
        AmoKind::Or => amo.operand | old == old,
    }
}

/// An aligned, mapped word on which the CPU's atomics are granted.
#[derive(Clone, Copy)]
pub(crate) struct DirectWord<T>(NonNull<u8>, PhantomData<T>);

#[inline(always)]
pub(super) fn direct_word<T: Word>(
    call: Call,
    purpose: Purpose,
    target: *mut T,
    pe: i32,
) -> Option<DirectWord<T>> {
    let mapped = call.direct(Access::Amo, purpose, target.cast(), size_of::<T>(), pe)?;
    let is_aligned = mapped.addr().get().is_multiple_of(size_of::<T>());
    is_aligned.then_some(DirectWord(mapped, PhantomData))
}

impl<T: Word> DirectWord<T> {
    /// [`direct_word`] with fewer tests.
    ///
    /// # Safety
    /// `target` is aligned, and within an allocated block.
    #[inline(always)]
    pub unsafe fn in_block(call: Call, purpose: Purpose, target: *mut T, pe: i32) -> Option<Self> {
        const { assert!(align_of::<T>() == size_of::<T>()) };
        let mapped =
            direct::translate_block(Access::Amo, purpose, target.addr(), call.ctx.world_pe(pe)?);
        Some(Self(mapped?, PhantomData))
    }

    #[inline(always)]
    fn fetch(self, amo: Amo) -> T {
        // SAFETY: the word is mapped, and is aligned, which is all that `apply` can object to.
        T::from_bits(unsafe {
            SpanMut::new(self.0.as_ptr(), size_of::<T>())
                .apply(amo)
                .unwrap_unchecked()
        })
    }

    #[inline(always)]
    pub fn post(self, kind: AmoKind, operand: T) {
        self.fetch(amo(kind, operand, T::default()));
    }

    /// A store is much cheaper than a swap whose result is dropped.
    #[inline(always)]
    pub fn set(self, value: T) {
        let word = self.0.as_ptr();
        // SAFETY: the word is mapped and aligned.
        unsafe {
            match size_of::<T>() {
                4 => AtomicU32::from_ptr(word.cast()).store(value.to_bits() as u32, Release),
                _ => AtomicU64::from_ptr(word.cast()).store(value.to_bits(), Release),
            }
        }
    }
}

impl Call {
    /// For observers.
    fn atomic(self, target: *mut u8, width: usize, amo: Amo, pe: i32, fetched: Fetched) -> What {
        What::Atomic(Atomic {
            ctx: self.ctx,
            pe,
            target,
            width,
            amo,
            fetched,
        })
    }
}

/// The kind and the PE in one argument, so that a slow path's all fit in registers.
#[derive(Clone, Copy)]
#[repr(C)]
struct Order {
    pe: i32,
    kind: AmoKind,
}

/// Performs the operation and returns the old value.
#[inline(always)]
pub unsafe fn fetch<T: Word>(
    call: Call,
    kind: AmoKind,
    target: *mut T,
    operand: T,
    compare: T,
    pe: i32,
) -> T {
    let word = direct_word(call, Purpose::Read, target, pe);
    fetch_at(word, call, kind, target, (operand, compare), pe)
}

/// The same, where `word` is what the fast path has made of `target`.
#[inline(always)]
pub(crate) fn fetch_at<T: Word>(
    word: Option<DirectWord<T>>,
    call: Call,
    kind: AmoKind,
    target: *mut T,
    (operand, compare): (T, T),
    pe: i32,
) -> T {
    #[cold]
    #[inline(never)]
    extern "C" fn slowly<T: Word>(
        call: Call,
        target: *mut T,
        operand: T,
        compare: T,
        order: Order,
    ) -> T {
        let amo = amo(order.kind, operand, compare);
        let what = || {
            call.atomic(
                target.cast(),
                size_of::<T>(),
                amo,
                order.pe,
                Fetched::Returned,
            )
        };
        let old = match direct_word(call, Purpose::Other, target, order.pe) {
            Some(word) => word.fetch(amo),
            None => T::from_bits(call.issue(order.pe, what, move |issuer, pe| {
                issuer.fetch(target.cast(), size_of::<T>(), amo, pe)
            })),
        };
        if changes_nothing(amo, old.to_bits()) {
            polling::note(call, target.addr(), order.pe, old.to_bits());
        }
        old
    }
    match word {
        Some(word) => word.fetch(amo(kind, operand, compare)),
        None => slowly(call, target, operand, compare, Order { pe, kind }),
    }
}

/// Performs the operation by the next quiet.
#[inline(always)]
pub unsafe fn post<T: Word>(call: Call, kind: AmoKind, target: *mut T, operand: T, pe: i32) {
    let word = direct_word(call, Purpose::Other, target, pe);
    post_at(word, call, kind, target, operand, pe);
}

/// The same, where `word` is what the fast path has made of `target`.
#[inline(always)]
pub(crate) fn post_at<T: Word>(
    word: Option<DirectWord<T>>,
    call: Call,
    kind: AmoKind,
    target: *mut T,
    operand: T,
    pe: i32,
) {
    #[cold]
    #[inline(never)]
    extern "C" fn slowly<T: Word>(call: Call, target: *mut T, operand: T, order: Order) {
        let amo = amo(order.kind, operand, T::default());
        let what = || {
            call.atomic(
                target.cast(),
                size_of::<T>(),
                amo,
                order.pe,
                Fetched::Dropped,
            )
        };
        call.issue(order.pe, what, move |issuer, pe| {
            issuer.post(target.cast(), size_of::<T>(), amo, pe)
        });
    }
    match word {
        Some(word) if kind == AmoKind::Swap => word.set(operand),
        Some(word) => word.post(kind, operand),
        None => slowly(call, target, operand, Order { pe, kind }),
    }
}

/// Performs the operation, and stores the old value in `result`, by the next quiet.
#[inline(always)]
pub unsafe fn fetch_nbi<T: Word>(
    call: Call,
    kind: AmoKind,
    result: *mut T,
    target: *mut T,
    operand: T,
    compare: T,
    pe: i32,
) {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn slowly<T: Word>(
        call: Call,
        result: *mut T,
        target: *mut T,
        amo: Amo,
        pe: i32,
    ) {
        let polled = match direct_word(call, Purpose::Other, target, pe) {
            Some(word) => {
                let old = word.fetch(amo);
                // SAFETY: the caller vouches for `result`.
                unsafe { result.write_unaligned(old) };
                Some(old.to_bits()).filter(|&old| changes_nothing(amo, old))
            }
            None => {
                let (result, target, width) = (result.cast(), target.cast(), size_of::<T>());
                let what = || call.atomic(target, width, amo, pe, Fetched::Stored(result));
                // SAFETY: the caller vouches for `result` until the next quiet.
                let result = unsafe { SpanMut::new(result, width) };
                call.issue(pe, what, move |issuer, pe| {
                    issuer.fetch_nbi(result, target, amo, pe)
                });
                // The old value is yet to come.
                (!matches!(amo.kind, AmoKind::Add | AmoKind::Xor) || amo.operand == 0).then_some(0)
            }
        };
        if let Some(value) = polled {
            polling::note(call, target.addr(), pe, value);
        }
    }
    let amo = amo(kind, operand, compare);
    // SAFETY: the caller vouches for `result`.
    unsafe {
        match direct_word(call, Purpose::Read, target, pe) {
            Some(word) => result.write_unaligned(word.fetch(amo)),
            None => slowly(call, result, target, amo, pe),
        }
    }
}
