//! The element-wise operations of reductions, vectorised for the CPU at hand.

use std::hint::black_box;
use std::mem::MaybeUninit;

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use oxshmem_framework::{Span, SpanMut};

use crate::base::Routine;

/// Bytes reduced at a time: results are still in the first-level cache when they are handed out.
pub(super) const TILE: usize = 8 << 10;

/// `out[i] = a[i] op b[i]` for `count` elements. `out` may be `a` or `b`.
pub type Combiner = unsafe extern "C" fn(out: *mut u8, a: *const u8, b: *const u8, count: usize);

/// An operation on one type of element.
#[derive(Clone, Copy)]
pub struct Reduction {
    size: usize,
    combiner: Combiner,
}

impl Reduction {
    pub const fn of<T: Copy, O: Operator<T>>() -> Self {
        // SAFETY: it is written for elements of this size.
        unsafe { Self::new(size_of::<T>(), combine::<T, O>) }
    }

    /// # Safety
    /// `size` is a power of two up to 16, and `combiner` touches only `count` elements of that size.
    pub const unsafe fn new(size: usize, combiner: Combiner) -> Self {
        Self { size, combiner }
    }

    /// Of an element.
    #[inline(always)]
    pub(crate) fn size(self) -> usize {
        self.size
    }

    /// Like a span's copy, it is a call that the compiler cannot see into.
    #[inline(always)]
    pub(super) fn combine(self, out: SpanMut<'_>, a: Span<'_>, b: Span<'_>) {
        assert!(out.len() == a.len() && out.len() == b.len());
        let count = out.len() >> self.size.trailing_zeros();
        // SAFETY: each span holds that many elements.
        unsafe { black_box(self.combiner)(out.as_ptr(), a.as_ptr(), b.as_ptr(), count) }
    }
}

/// Private memory, aligned for any element.
pub(super) struct Scratch(Vec<u128>);

impl Scratch {
    pub fn new(len: usize) -> Self {
        Self(vec![0; len.div_ceil(16)])
    }

    pub fn first(&mut self, len: usize) -> SpanMut<'_> {
        (&mut cast_slice_mut(&mut self.0)[..len]).into()
    }
}

/// The same on the stack, where clearing it would take as long as using it.
#[repr(align(64))]
pub(super) struct Tile(MaybeUninit<[u8; TILE]>);

impl Tile {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub fn first(&mut self, len: usize) -> SpanMut<'_> {
        // SAFETY: the bytes are borrowed, and only opaque calls read them.
        unsafe { SpanMut::new(self.0.as_mut_ptr().cast(), TILE) }.part(0..len)
    }
}

/// A way to combine two elements of type `T`.
pub trait Operator<T>: sealed::Operator<T> {}

impl<T, O: sealed::Operator<T>> Operator<T> for O {}

mod sealed {
    pub trait Operator<T> {
        /// What messages call a Rust program's reduction, and what check mode compares.
        const REDUCE: crate::base::Routine;
        fn apply(a: T, b: T) -> T;
    }
}

/// A complex number, laid out as C's `_Complex` is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

// SAFETY: it is two values of plain data, with no padding.
unsafe impl<T: Pod> Zeroable for Complex<T> {}
// SAFETY: the same.
unsafe impl<T: Pod> Pod for Complex<T> {}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident { $([$($type:ty),*] |$a:ident, $b:ident| $result:expr;)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        $($(impl sealed::Operator<$type> for $name {
            const REDUCE: Routine = Routine::new(concat!(
                "Team::reduce<", stringify!($type), ", ", stringify!($name), ">\0"
            ));

            #[inline(always)]
            fn apply($a: $type, $b: $type) -> $type {
                $result
            }
        })*)*
    )*};
}

operators! {
    /// Bitwise and, of integers.
    And { [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a & b; }
    /// Bitwise or, of integers.
    Or { [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a | b; }
    /// Bitwise exclusive or, of integers.
    Xor { [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a ^ b; }
    /// The greatest, of integers or floats.
    Max {
        [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64]
        |a, b| if a > b { a } else { b };
    }
    /// The least, of integers or floats.
    Min {
        [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64]
        |a, b| if a < b { a } else { b };
    }
    /// The sum, of integers, which wrap around, or of floats, real or [`Complex`].
    Sum {
        [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a.wrapping_add(b);
        [f32, f64] |a, b| a + b;
        [Complex<f32>, Complex<f64>] |a, b| Complex { re: a.re + b.re, im: a.im + b.im };
    }
    /// The product, of the same types as [`Sum`].
    Prod {
        [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a.wrapping_mul(b);
        [f32, f64] |a, b| a * b;
        [Complex<f32>, Complex<f64>]
        |a, b| Complex { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re };
    }
}

/// Bytes that are loaded before any is stored. That lets `out` be an input and still be vectorised.
const BATCH: usize = 128;

unsafe extern "C" fn combine<T: Copy, O: Operator<T>>(
    out: *mut u8,
    a: *const u8,
    b: *const u8,
    count: usize,
) {
    let (out, a, b) = (out.cast::<T>(), a.cast::<T>(), b.cast::<T>());
    let batches = count / (BATCH / size_of::<T>());
    // SAFETY: the caller's ranges hold `count` elements, and AVX2 is used only where it exists.
    unsafe {
        match batches {
            0 => {}
            #[cfg(target_arch = "x86_64")]
            _ if is_x86_feature_detected!("avx2") => in_batches_avx2::<T, O>(out, a, b, batches),
            _ => in_batches::<T, O>(out, a, b, batches),
        }
        let done = count - count % (BATCH / size_of::<T>());
        for index in done..count {
            let result = O::apply(a.add(index).read_unaligned(), b.add(index).read_unaligned());
            out.add(index).write_unaligned(result);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn in_batches_avx2<T: Copy, O: Operator<T>>(
    out: *mut T,
    a: *const T,
    b: *const T,
    batches: usize,
) {
    // SAFETY: the caller's ranges are the same.
    unsafe { in_batches::<T, O>(out, a, b, batches) }
}

#[inline(always)]
unsafe fn in_batches<T: Copy, O: Operator<T>>(
    out: *mut T,
    a: *const T,
    b: *const T,
    batches: usize,
) {
    type Batch = [u128; BATCH / 16];
    let lanes = BATCH / size_of::<T>();
    for batch in 0..batches {
        let mut results = std::mem::MaybeUninit::<Batch>::uninit();
        // SAFETY: the caller's ranges hold this batch, and every lane of `results` is written.
        unsafe {
            let (a, b) = (a.add(batch * lanes), b.add(batch * lanes));
            for lane in 0..lanes {
                let result = O::apply(a.add(lane).read_unaligned(), b.add(lane).read_unaligned());
                results.as_mut_ptr().cast::<T>().add(lane).write(result);
            }
            out.cast::<Batch>()
                .add(batch)
                .write_unaligned(results.assume_init());
        }
    }
}
