//! The types and operators that the checks combine with.

use crate::{Element, Operator, Reduction};

macro_rules! reduction {
    ($type:ty, $element:ident, $operator:ident, $combine:expr) => {{
        unsafe extern "C" fn combine(out: *mut u8, a: *const u8, b: *const u8, count: usize) {
            let combine: fn($type, $type) -> $type = $combine;
            for index in 0..count {
                // SAFETY: the caller's ranges hold `count` elements.
                unsafe {
                    let [a, b] = [a, b].map(|it| it.cast::<$type>().add(index).read_unaligned());
                    out.cast::<$type>()
                        .add(index)
                        .write_unaligned(combine(a, b));
                }
            }
        }
        // SAFETY: it combines elements of that type, as the operator says.
        unsafe {
            Reduction::new(
                Element::$element,
                size_of::<$type>(),
                Operator::$operator,
                combine,
            )
        }
    }};
}

macro_rules! every {
    ($($integer:ty: $i:ident),*; $($float:ty: $f:ident),*) => {&[
        $(&[
            reduction!($integer, $i, AND, |a, b| a & b),
            reduction!($integer, $i, OR, |a, b| a | b),
            reduction!($integer, $i, XOR, |a, b| a ^ b),
            reduction!($integer, $i, MAX, Ord::max),
            reduction!($integer, $i, MIN, Ord::min),
            reduction!($integer, $i, SUM, <$integer>::wrapping_add),
            reduction!($integer, $i, PROD, <$integer>::wrapping_mul),
        ],)*
        $(&[
            reduction!($float, $f, MAX, <$float>::max),
            reduction!($float, $f, MIN, <$float>::min),
            reduction!($float, $f, SUM, |a, b| a + b),
            reduction!($float, $f, PROD, |a, b| a * b),
        ],)*
    ]};
}

/// By type.
pub const EVERY: &[&[Reduction]] = every! {
    i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64;
    f32: F32, f64: F64
};

pub const SUM: Reduction = reduction!(u32, U32, SUM, u32::wrapping_add);

pub const FLOAT_SUMS: [Reduction; 2] = [
    reduction!(f32, F32, SUM, |a, b| a + b),
    reduction!(f64, F64, SUM, |a, b| a + b),
];

/// One that only its own function can do.
pub const CUSTOM: Reduction = reduction!(u64, U64, OTHER, |a, b| !(a ^ b));
