//! Puts, gets, atomics and waits.

use std::ffi::c_int;

use runtime::routines::amo::{self, AmoKind};
use runtime::routines::watch::{self, CMP_NE};
use runtime::routines::{Dest, Shape, Source, Strided, rma};

use super::{Bytes, by_default};
use crate::arguments::Symmetric;
use crate::rma::{get_strided, put_strided};

/// A negative count is one that no symmetric memory holds, and is refused as such.
pub fn bytes(count: c_int, each: usize) -> usize {
    (count as usize).saturating_mul(each)
}

macro_rules! contiguous {
    ([$($before:expr),*] [$($after:expr),*] $size:expr, $nbi:literal, $is_nbi:literal) => {
        fortran! {
            fn ["shmem_", $($before,)* "put", $($after,)* $nbi](routine, dest: Symmetric, source: Bytes, count: [c_int], pe: [c_int]) {
                rma::transfer(by_default(routine), dest, Source::<$is_nbi>::new(source.cast_const(), bytes(count, $size)), pe)
            }
            fn ["shmem_", $($before,)* "get", $($after,)* $nbi](routine, dest: Bytes, source: Symmetric, count: [c_int], pe: [c_int]) {
                rma::transfer(by_default(routine), source, Dest::<$is_nbi>::new(dest, bytes(count, $size)), pe)
            }
        }
    };
    ($before:tt $after:tt $size:expr) => {
        contiguous!($before $after $size, "", false);
        contiguous!($before $after $size, "_nbi", true);
    };
}

macro_rules! transfers {
    ([$($before:expr),*] [$($after:expr),*] $size:expr, $verb:literal, $transfer:ident) => {
        fortran! {
            fn ["shmem_", $($before,)* $verb $(, $after)*](
                routine, dest: Bytes, source: Bytes, dest_stride: [c_int], source_stride: [c_int], count: [c_int], pe: [c_int]
            ) {
                let shape = Strided::of($size, 1, count as usize, [dest_stride as isize, source_stride as isize]);
                $transfer(by_default(routine), dest, source, shape, pe)
            }
        }
    };
    ($before:tt $after:tt $size:expr) => {
        contiguous!($before $after $size);
        transfers!($before $after $size, "iput", put_strided);
        transfers!($before $after $size, "iget", get_strided);
    };
}

macro_rules! typed {
    ($name:literal, $type:ty) => {
        transfers!([$name, "_"] [] size_of::<$type>());
    };
}

macro_rules! sized {
    ($suffix:literal, $type:ty) => {
        transfers!([] [$suffix] size_of::<$type>());
    };
}

fortran_rma_types!(typed);
// Below 32, the number counts bytes.
each!(sized: "4" u32, "8" u64, "32" u32, "64" u64, "128" u128);
contiguous!([] ["mem"] 1);

macro_rules! fetching {
    ([$($part:expr),+] $type:ty, $kind:ident ($($arg:ident),*) $operand:expr, $compare:expr) => {
        fortran! {
            fn ["shmem_", $($part),+](routine, dest: Symmetric $(, $arg: [$type])*, pe: [c_int]) -> $type {
                amo::fetch::<$type, _>(by_default(routine), AmoKind::$kind, dest, $operand, $compare, pe)
            }
        }
    };
}

macro_rules! updating {
    ([$($part:expr),+] $type:ty, $kind:ident ($($arg:ident),*) $operand:expr) => {
        fortran! {
            fn ["shmem_", $($part),+](routine, dest: Symmetric $(, $arg: [$type])*, pe: [c_int]) {
                amo::post::<$type, _>(by_default(routine), AmoKind::$kind, dest, $operand, pe)
            }
        }
    };
}

macro_rules! waits {
    ([$($part:expr),*] $type:ty) => {
        fortran! {
            fn ["shmem_", $($part,)* "wait_until"](routine, variable: Symmetric, comparison: [c_int], operand: [$type]) {
                watch::wait_until(routine, variable, comparison, operand);
            }
            fn ["shmem_", $($part,)* "wait"](routine, variable: Symmetric, operand: [$type]) {
                watch::wait_until(routine, variable, CMP_NE, operand);
            }
        }
    };
}

macro_rules! words {
    ($name:literal, $type:ty) => {
        fetching!([$name, "_fetch"] $type, Fetch () Default::default(), Default::default());
        fetching!([$name, "_swap"] $type, Swap (value) value, Default::default());
        updating!([$name, "_set"] $type, Swap (value) value);
    };
}

macro_rules! integers {
    ($name:literal, $type:ty) => {
        fetching!([$name, "_cswap"] $type, CompareSwap (compare, value) value, compare);
        fetching!([$name, "_finc"] $type, Add () 1, 0);
        fetching!([$name, "_fadd"] $type, Add (value) value, 0);
        updating!([$name, "_inc"] $type, Add () 1);
        updating!([$name, "_add"] $type, Add (value) value);
        waits!([$name, "_"] $type);
    };
}

fortran_amo_types!(words);
fortran_integers!(integers);
fetching!(["swap"] c_int, Swap (value) value, 0);
waits!([] c_int);
