//! Atomic memory operations, under their names and their deprecated ones.

use std::ffi::c_int;

use runtime::routines::Dest;
use runtime::routines::amo::{self, AmoKind};

use crate::arguments::Symmetric;

/// One operation with the given parameters between `dest` and `pe`, and its operand and comparand.
/// `$export` decides whether it has a form with a context.
macro_rules! fetching {
    ($export:ident [$($part:expr),+] $type:ty, $kind:ident ($($arg:ident),*) $operand:expr, $compare:expr) => {
        $export! {
            fn [$($part),+](call, dest: Symmetric $(, $arg: $type)*, pe: c_int) -> $type {
                amo::fetch::<$type, _>(call, AmoKind::$kind, dest, $operand, $compare, pe)
            }
        }
    };
}

macro_rules! updating {
    ($export:ident [$($part:expr),+] $type:ty, $kind:ident ($($arg:ident),*) $operand:expr) => {
        $export! {
            fn [$($part),+](call, dest: Symmetric $(, $arg: $type)*, pe: c_int) {
                amo::post::<$type, _>(call, AmoKind::$kind, dest, $operand, pe)
            }
        }
    };
}

/// `<TYPENAME>_atomic_<verb>`, its non-blocking form, and its deprecated name if it has one.
macro_rules! fetching_forms {
    ($name:literal $verb:literal $($old:literal)?, $type:ty, $kind:ident $args:tt $operand:expr, $compare:expr) => {
        fetching!(export_with_ctx [$name, "_atomic_", $verb] $type, $kind $args $operand, $compare);
        $(fetching!(export_without_ctx [$name, "_", $old] $type, $kind $args $operand, $compare);)?
        fetching_forms!(@nbi $name $verb, $type, $kind $args $operand, $compare);
    };
    (@nbi $name:literal $verb:literal, $type:ty, $kind:ident ($($arg:ident),*) $operand:expr, $compare:expr) => {
        export_with_ctx! {
            fn [$name, "_atomic_", $verb, "_nbi"](call, result: *mut $type, dest: Symmetric $(, $arg: $type)*, pe: c_int) {
                amo::fetch_nbi::<$type>(call, AmoKind::$kind, Dest::new(result, 1), dest, $operand, $compare, pe)
            }
        }
    };
}

macro_rules! updating_forms {
    ($name:literal $verb:literal $($old:literal)?, $type:ty, $kind:ident $args:tt $operand:expr) => {
        updating!(export_with_ctx [$name, "_atomic_", $verb] $type, $kind $args $operand);
        $(updating!(export_without_ctx [$name, "_", $old] $type, $kind $args $operand);)?
    };
}

macro_rules! extended {
    ($name:literal, $type:ty) => {
        fetching_forms!($name "fetch" "fetch", $type, Fetch () Default::default(), Default::default());
        fetching_forms!($name "swap" "swap", $type, Swap (value) value, Default::default());
        updating_forms!($name "set" "set", $type, Swap (value) value);
    };
}

macro_rules! standard {
    ($name:literal, $type:ty) => {
        extended!($name, $type);
        fetching_forms!($name "compare_swap" "cswap", $type, CompareSwap (compare, value) value, compare);
        fetching_forms!($name "fetch_inc" "finc", $type, Add () 1, 0);
        fetching_forms!($name "fetch_add" "fadd", $type, Add (value) value, 0);
        updating_forms!($name "inc" "inc", $type, Add () 1);
        updating_forms!($name "add" "add", $type, Add (value) value);
    };
}

macro_rules! bitwise {
    ($name:literal, $type:ty) => {
        fetching_forms!($name "fetch_and", $type, And (value) value, 0);
        fetching_forms!($name "fetch_or", $type, Or (value) value, 0);
        fetching_forms!($name "fetch_xor", $type, Xor (value) value, 0);
        updating_forms!($name "and", $type, And (value) value);
        updating_forms!($name "or", $type, Or (value) value);
        updating_forms!($name "xor", $type, Xor (value) value);
    };
}

amo_types!(standard);
floats!(extended);
host_bitwise_types!(bitwise);
