//! One element of host memory that another PE or thread may be writing.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering, fence};

use bytemuck::{Pod, bytes_of, bytes_of_mut, cast};
use oxshmem_framework::{Amo, AmoKind, SpanMut};

use super::local::Local;

/// The bits of a value of 4 or 8 bytes, zero-extended.
#[inline(always)]
pub(crate) fn to_bits<T: Pod>(value: T) -> u64 {
    match size_of::<T>() {
        4 => cast::<T, u32>(value).into(),
        _ => cast(value),
    }
}

#[inline(always)]
pub(crate) fn from_bits<T: Pod>(bits: u64) -> T {
    match size_of::<T>() {
        4 => cast(bits as u32),
        _ => cast(bits),
    }
}

/// An operation that compares nothing.
#[inline(always)]
pub(crate) fn amo(kind: AmoKind, operand: u64) -> Amo {
    Amo {
        kind,
        operand,
        compare: 0,
    }
}

/// It is aligned. If it has the size and alignment of an integer, it moves by one atomic access,
/// and otherwise by the opaque copy.
#[derive(Clone, Copy)]
pub(crate) struct Word<'a, T>(*mut T, PhantomData<&'a T>);

/// Runs `$atomic` with `$word` as the atomic integer that fits `T`, or else `$other`.
macro_rules! as_atomic {
    ($pointer:expr, |$word:ident| $atomic:expr, $other:expr) => {
        as_atomic!($pointer, $word, $atomic, $other; 1 AtomicU8, 2 AtomicU16, 4 AtomicU32, 8 AtomicU64)
    };
    ($pointer:expr, $word:ident, $atomic:expr, $other:expr; $($size:literal $type:ty),*) => {
        match (size_of::<T>(), align_of::<T>()) {
            $(($size, $size) => {
                // SAFETY: the element is valid, and of this size and alignment.
                let $word = unsafe { <$type>::from_ptr($pointer.cast()) };
                $atomic
            })*
            _ => $other,
        }
    };
}

impl<'a, T: Pod> Word<'a, T> {
    /// # Safety
    /// It is aligned host memory that can be read and written for `'a`.
    #[inline(always)]
    pub unsafe fn new(element: *mut T) -> Self {
        Self(element, PhantomData)
    }

    /// Element `index` of host memory. `None` if that is misaligned.
    #[inline(always)]
    pub fn of(all: Local<'a>, index: usize) -> Option<Self> {
        let bytes = all.part(index * size_of::<T>(), size_of::<T>());
        let element = bytes.span_mut().as_ptr().cast::<T>();
        element.is_aligned().then_some(Self(element, PhantomData))
    }

    pub fn address(self) -> usize {
        self.0.expose_provenance()
    }

    #[inline(always)]
    fn span(self) -> SpanMut<'a> {
        // SAFETY: the element is valid.
        unsafe { SpanMut::new(self.0.cast(), size_of::<T>()) }
    }

    /// `order` is `Relaxed` or `Acquire`.
    #[inline(always)]
    pub fn load(self, order: Ordering) -> T {
        as_atomic!(self.0, |word| cast(word.load(order)), {
            let mut value = T::zeroed();
            SpanMut::from(bytes_of_mut(&mut value)).copy_from(self.span().read_only());
            fence(Ordering::Acquire);
            value
        })
    }

    #[inline(always)]
    pub fn store(self, value: T) {
        as_atomic!(
            self.0,
            |word| word.store(cast(value), Ordering::Relaxed),
            self.span().copy_from(bytes_of(&value).into())
        )
    }

    /// Performs `amo`, and returns the old value.
    #[inline(always)]
    pub fn fetch(self, amo: Amo) -> T {
        assert!(matches!((size_of::<T>(), align_of::<T>()), (4, 4) | (8, 8)));
        // SAFETY: `apply` can object only to the size or the alignment.
        from_bits(unsafe { self.span().apply(amo).unwrap_unchecked() })
    }

    /// The same with no result. A store is much cheaper than a swap whose result is dropped.
    #[inline(always)]
    pub fn post(self, kind: AmoKind, operand: T) {
        match kind {
            AmoKind::Swap => {
                as_atomic!(
                    self.0,
                    |word| word.store(cast(operand), Ordering::Release),
                    unreachable!()
                )
            }
            _ => _ = self.fetch(amo(kind, to_bits(operand))),
        }
    }
}
