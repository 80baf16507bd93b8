//! The copy of bytes that another PE or thread may be writing.
//!
//! The compiler sees none of its loads and stores, so a race gives unspecified bytes and nothing
//! worse. Every function needs both ranges to be valid. They may overlap, and have any alignment.

use std::arch::asm;

use oxshmem_abi::Strided;

unsafe extern "C" {
    fn memmove(dest: *mut u8, source: *const u8, len: usize) -> *mut u8;
}

/// A word is moved by one store: `memmove` may write it twice, and so undo the reply of a PE that
/// waits on it.
#[inline(always)]
pub unsafe fn bytes(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: the caller's ranges are valid for `len`.
    unsafe {
        match len {
            8 => store::<8>(dest, load::<8>(source)),
            9.. => opaque_memmove(dest, source, len),
            4 => store::<4>(dest, load::<4>(source)),
            2 => store::<2>(dest, load::<2>(source)),
            1 => store::<1>(dest, load::<1>(source)),
            0 => {}
            _ => opaque_memmove(dest, source, len),
        }
    }
}

/// `dest` and `source` are the lowest addresses of each side.
pub unsafe fn blocks(dest: *mut u8, source: *const u8, shape: Strided) {
    let Strided { len, count, .. } = shape;
    // SAFETY: the caller's ranges hold every block. A loop for each common length keeps the choice
    // of instructions out of it.
    unsafe {
        match len {
            _ if [shape.dest_stride, shape.source_stride] == [len as isize; 2] => {
                bytes(dest, source, len * count);
            }
            1 => each(dest, source, shape, |to, from| bytes(to, from, 1)),
            2 => each(dest, source, shape, |to, from| bytes(to, from, 2)),
            4 => each(dest, source, shape, |to, from| bytes(to, from, 4)),
            8 => each(dest, source, shape, |to, from| bytes(to, from, 8)),
            16 => each(dest, source, shape, |to, from| {
                let (low, high) = (load::<8>(from), load::<8>(from.add(8)));
                store::<8>(to, low);
                store::<8>(to.add(8), high);
            }),
            _ => each(dest, source, shape, |to, from| bytes(to, from, len)),
        }
    }
}

/// Calls `copy` with the ends of each block. The compiler does not unroll a loop of assembly.
#[inline(always)]
fn each(dest: *mut u8, source: *const u8, shape: Strided, copy: impl Fn(*mut u8, *const u8)) {
    let (to, from) = shape.offsets().next().unwrap_or_default();
    let (mut to, mut from) = (dest.wrapping_add(to), source.wrapping_add(from));
    let mut next = || {
        copy(to, from);
        to = to.wrapping_offset(shape.dest_stride);
        from = from.wrapping_offset(shape.source_stride);
    };
    for _ in 0..shape.count / 4 {
        next();
        next();
        next();
        next();
    }
    (0..shape.count % 4).for_each(|_| next());
}

#[inline(always)]
unsafe fn opaque_memmove(dest: *mut u8, source: *const u8, len: usize) {
    let mut unknown: unsafe extern "C" fn(_, _, _) -> _ = memmove;
    // SAFETY: the block has no instructions, and the caller's ranges are valid.
    unsafe {
        asm!("/* {} */", inout(reg) unknown, options(pure, readonly, nostack, preserves_flags));
        unknown(dest, source, len);
    }
}

/// Defines `load` and `store` from a processor's instructions for each width. Rust's atomics would
/// need the word to be aligned.
macro_rules! words {
    ($($width:literal: $load:literal, $store:literal;)*) => {
        #[inline(always)]
        unsafe fn load<const WIDTH: usize>(source: *const u8) -> u64 {
            let value;
            match WIDTH {
                // SAFETY: it reads `WIDTH` bytes of the caller's range.
                $($width => unsafe {
                    asm!($load, lateout(reg) value, in(reg) source, options(readonly, nostack, preserves_flags));
                },)*
                _ => unreachable!(),
            }
            value
        }

        #[inline(always)]
        unsafe fn store<const WIDTH: usize>(dest: *mut u8, value: u64) {
            match WIDTH {
                // SAFETY: it writes `WIDTH` bytes of the caller's range.
                $($width => unsafe {
                    asm!($store, in(reg) value, in(reg) dest, options(nostack, preserves_flags));
                },)*
                _ => unreachable!(),
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
words! {
    1: "movzx {0:e}, byte ptr [{1}]", "mov [{1}], {0:l}";
    2: "movzx {0:e}, word ptr [{1}]", "mov [{1}], {0:x}";
    4: "mov {0:e}, [{1}]", "mov [{1}], {0:e}";
    8: "mov {0:r}, [{1}]", "mov [{1}], {0:r}";
}

#[cfg(target_arch = "aarch64")]
words! {
    1: "ldrb {0:w}, [{1}]", "strb {0:w}, [{1}]";
    2: "ldrh {0:w}, [{1}]", "strh {0:w}, [{1}]";
    4: "ldr {0:w}, [{1}]", "str {0:w}, [{1}]";
    8: "ldr {0:x}, [{1}]", "str {0:x}, [{1}]";
}

#[cfg(target_arch = "powerpc64")]
words! {
    1: "lbzx {0}, 0, {1}", "stbx {0}, 0, {1}";
    2: "lhzx {0}, 0, {1}", "sthx {0}, 0, {1}";
    4: "lwzx {0}, 0, {1}", "stwx {0}, 0, {1}";
    8: "ldx {0}, 0, {1}", "stdx {0}, 0, {1}";
}

#[cfg(target_arch = "riscv64")]
words! {
    1: "lbu {0}, 0({1})", "sb {0}, 0({1})";
    2: "lhu {0}, 0({1})", "sh {0}, 0({1})";
    4: "lwu {0}, 0({1})", "sw {0}, 0({1})";
    8: "ld {0}, 0({1})", "sd {0}, 0({1})";
}
