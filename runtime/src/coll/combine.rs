//! The element-wise operations of reductions, vectorised for the CPU at hand.

use bytemuck::{Pod, Zeroable};
pub use half::{bf16, f16};
use oxshmem_framework::{self as framework, Element, Reduction};

use super::halves::Half;
use crate::base::Routine;

pub const fn reduction<T: Copy, O: Operator<T>>() -> Reduction {
    // SAFETY: it is written for these elements.
    unsafe { Reduction::new(O::ELEMENT, size_of::<T>(), O::OPERATOR, combine::<T, O>) }
}

/// The same by the framework's numbers, if there is one.
pub fn reduction_of(element: Element, operator: framework::Operator) -> Option<Reduction> {
    macro_rules! all {
        ($([$($type:ty),*] $operators:tt)*) => { [$($(all!(@one $type, $operators)),*),*] };
        (@one $type:ty, [$($operator:ty),*]) => { &[$(reduction::<$type, $operator>()),*] as &[_] };
    }
    const ALL: [&[Reduction]; 14] = all!(
        [i8, i16, i32, i64, u8, u16, u32, u64] [And, Or, Xor, Max, Min, Sum, Prod]
        [f16, bf16, f32, f64] [Max, Min, Sum, Prod]
        [Complex<f32>, Complex<f64>] [Sum, Prod]
    );
    let of_type = ALL.iter().find(|it| it[0].element() == element)?;
    of_type.iter().copied().find(|it| it.operator() == operator)
}

/// Of words: the one that all members give, or else 0.
pub(super) const SAME_OR_ZERO: Reduction = reduction::<u64, Same>();

struct Same;

impl sealed::Operator<u64> for Same {
    const REDUCE: Routine = Routine::new("a comparison\0");
    const ELEMENT: Element = Element::U64;
    const OPERATOR: framework::Operator = framework::Operator::OTHER;

    #[inline(always)]
    fn apply(a: u64, b: u64) -> u64 {
        if a == b { a } else { 0 }
    }
}

trait Typed {
    const ELEMENT: Element;
}

macro_rules! elements {
    ($($type:ty = $name:ident),*) => {$(impl Typed for $type { const ELEMENT: Element = Element::$name; })*};
}

elements!(
    i8 = I8,
    i16 = I16,
    i32 = I32,
    i64 = I64,
    isize = I64,
    u8 = U8,
    u16 = U16,
    u32 = U32,
    u64 = U64,
    usize = U64
);
elements!(f16 = F16, bf16 = BF16, f32 = F32, f64 = F64, Complex<f32> = COMPLEX_F32, Complex<f64> = COMPLEX_F64);

/// A way to combine two elements of type `T`.
pub trait Operator<T>: sealed::Operator<T> {}

impl<T, O: sealed::Operator<T>> Operator<T> for O {}

mod sealed {
    pub trait Operator<T> {
        /// What messages call a Rust program's reduction, and what check mode compares.
        const REDUCE: crate::base::Routine;
        const ELEMENT: oxshmem_framework::Element;
        const OPERATOR: oxshmem_framework::Operator;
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
    ($($(#[$doc:meta])* $name:ident = $code:ident { $([$($type:ty),*] |$a:ident, $b:ident| $result:expr;)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        $($(impl sealed::Operator<$type> for $name {
            const REDUCE: Routine = Routine::new(concat!(
                "Team::reduce<", stringify!($type), ", ", stringify!($name), ">\0"
            ));
            const ELEMENT: Element = <$type>::ELEMENT;
            const OPERATOR: framework::Operator = framework::Operator::$code;

            #[inline(always)]
            fn apply($a: $type, $b: $type) -> $type {
                $result
            }
        })*)*
    )*};
}

operators! {
    /// Bitwise and, of integers.
    And = AND { [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a & b; }
    /// Bitwise or, of integers.
    Or = OR { [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a | b; }
    /// Bitwise exclusive or, of integers.
    Xor = XOR { [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a ^ b; }
    /// The greatest, of integers or floats.
    Max = MAX {
        [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64]
        |a, b| if a > b { a } else { b };
        [f16, bf16] |a, b| if a.widen() > b.widen() { a } else { b };
    }
    /// The least, of integers or floats.
    Min = MIN {
        [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64]
        |a, b| if a < b { a } else { b };
        [f16, bf16] |a, b| if a.widen() < b.widen() { a } else { b };
    }
    /// The sum, of integers, which wrap around, or of floats, real or [`Complex`].
    Sum = SUM {
        [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a.wrapping_add(b);
        [f32, f64] |a, b| a + b;
        [f16, bf16] |a, b| Half::narrow(a.widen() + b.widen());
        [Complex<f32>, Complex<f64>] |a, b| Complex { re: a.re + b.re, im: a.im + b.im };
    }
    /// The product, of the same types as [`Sum`].
    Prod = PROD {
        [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize] |a, b| a.wrapping_mul(b);
        [f32, f64] |a, b| a * b;
        [f16, bf16] |a, b| Half::narrow(a.widen() * b.widen());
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
    // SAFETY: the caller's ranges hold `count` elements, and an extension is used only where it exists.
    unsafe {
        match batches {
            0 => {}
            #[cfg(target_arch = "x86_64")]
            _ if O::ELEMENT == Element::F16 && is_x86_feature_detected!("f16c") => {
                in_batches_f16c(O::OPERATOR, out.cast(), a.cast(), b.cast(), batches)
            }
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

/// The compiler does not find the processor's conversions of halves by itself.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "f16c")]
unsafe fn in_batches_f16c(
    operator: framework::Operator,
    out: *mut [f16; 8],
    a: *const [f16; 8],
    b: *const [f16; 8],
    batches: usize,
) {
    use std::arch::x86_64::*;
    for index in 0..batches * (BATCH / 16) {
        // SAFETY: the caller's ranges hold these batches.
        unsafe {
            let [a, b] = [a, b].map(|it| _mm_loadu_si128(it.add(index).cast()));
            let (a, b) = (_mm256_cvtph_ps(a), _mm256_cvtph_ps(b));
            let result = match operator {
                framework::Operator::SUM => _mm256_add_ps(a, b),
                framework::Operator::PROD => _mm256_mul_ps(a, b),
                framework::Operator::MAX => _mm256_max_ps(a, b),
                _ => _mm256_min_ps(a, b),
            };
            let result = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(result);
            _mm_storeu_si128(out.add(index).cast(), result);
        }
    }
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

#[cfg(test)]
mod tests {
    use oxshmem_framework::{Span, SpanMut};

    use super::*;

    fn check<O: Operator<f16>>() {
        let a = Vec::from_iter((0..=u16::MAX).map(f16::from_bits));
        for step in [1, 3, 1021, 40503] {
            let b = Vec::from_iter(
                a.iter()
                    .map(|it| f16::from_bits(it.to_bits().wrapping_mul(step))),
            );
            let bytes = |all: &[f16]| Vec::from_iter(all.iter().flat_map(|it| it.to_ne_bytes()));
            let (mut out, other) = (bytes(&a), bytes(&b));
            let result = SpanMut::from(&mut out[..]);
            reduction::<f16, O>().combine(result, result.read_only(), Span::from(&other[..]));
            for ((&got, &a), &b) in out.as_chunks().0.iter().zip(&a).zip(&b) {
                let (got, wanted) = (f16::from_ne_bytes(got), O::apply(a, b));
                assert!(
                    got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan(),
                    "{a} {b}"
                );
            }
        }
    }

    #[test]
    fn vectors_of_halves_combine_as_single_ones_do() {
        check::<Sum>();
        check::<Prod>();
        check::<Max>();
        check::<Min>();
    }
}
