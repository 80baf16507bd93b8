//! Floats of 16 bits as `f32`. Unlike the `half` crate's, these conversions have no branch, so a loop
//! over them is vectorised.

use half::{bf16, f16};

pub(super) trait Half: Copy {
    fn widen(self) -> f32;
    /// To the nearest, and from a tie to the even one.
    fn narrow(value: f32) -> Self;
}

impl Half for bf16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(value: f32) -> Self {
        let bits = value.to_bits();
        let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
        Self::from_bits(
            (if value.is_nan() {
                bits | 1 << 22
            } else {
                rounded
            } >> 16) as u16,
        )
    }
}

/// Between the biases of the two exponents, in place in an `f32`.
const BIAS: u32 = (127 - 15) << 23;
const INFINITY: u32 = 0x7c00;
const LEAST_NORMAL: f32 = 1.0 / 16384.0;
/// The spacing of an `f32` from here on is that of the subnormal halves.
const ONE_HALF: f32 = 0.5;

impl Half for f16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        let (bits, size) = (
            u32::from(self.to_bits()),
            u32::from(self.to_bits() & 0x7fff),
        );
        let normal = (size << 13) + if size >= INFINITY { 2 * BIAS } else { BIAS };
        let subnormal = f32::from_bits(ONE_HALF.to_bits() + size) - ONE_HALF;
        f32::from_bits(
            if size < 1 << 10 {
                subnormal.to_bits()
            } else {
                normal
            } | (bits ^ size) << 16,
        )
    }

    #[inline(always)]
    fn narrow(value: f32) -> Self {
        let (sign, size) = (value.to_bits() >> 16 & 0x8000, value.abs());
        let bits = size.to_bits();
        let normal = (bits
            .wrapping_sub(BIAS)
            .wrapping_add(0xfff + (bits >> 13 & 1))
            >> 13)
            .min(INFINITY);
        let subnormal = (size + ONE_HALF).to_bits().wrapping_sub(ONE_HALF.to_bits());
        let number = if size < LEAST_NORMAL {
            subnormal
        } else {
            normal
        };
        Self::from_bits((sign | number | u32::from(value.is_nan()) << 9) as u16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every half, and the floats on both sides of every tie.
    #[test]
    fn they_agree_with_the_half_crate() {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        for bits in 0..=u16::MAX {
            assert!(
                same(f16::from_bits(bits).widen(), f16::from_bits(bits).to_f32()),
                "{bits:#x}"
            );
            assert!(
                same(
                    bf16::from_bits(bits).widen(),
                    bf16::from_bits(bits).to_f32()
                ),
                "{bits:#x}"
            );
        }
        for bits in (0..1u32 << 20).flat_map(|high| [0, 1, 0xfff].map(|low| high << 12 | low)) {
            let value = f32::from_bits(bits);
            assert!(
                same(f16::narrow(value).to_f32(), f16::from_f32(value).to_f32()),
                "{bits:#x}"
            );
            assert!(
                same(bf16::narrow(value).to_f32(), bf16::from_f32(value).to_f32()),
                "{bits:#x}"
            );
        }
    }
}
