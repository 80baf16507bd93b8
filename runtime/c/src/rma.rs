//! Put and get, in every form.

use std::ffi::c_int;

use runtime::inline;
use runtime::raw::amo::{self, AmoKind};
use runtime::raw::rma::{self, Signal, Strided};

/// For `oxshmem/inline.h`. It is a pointer, since a linker may copy the variable into the program.
#[unsafe(export_name = "oxshmem_direct_1")]
static DIRECT: &inline::Table = &inline::TABLE;

/// The forms whose names are the routine's with `$before` and `$after` around it.
macro_rules! contiguous {
    ([$($before:expr),*] [$($after:expr),*] $type:ty) => {
        contiguous!([$($before),*] [$($after),*] $type, "", false);
        contiguous!([$($before),*] [$($after),*] $type, "_nbi", true);
    };
    ([$($before:expr),*] [$($after:expr),*] $type:ty, $nbi:literal, $is_nbi:literal) => {
        export_with_ctx! {
            fn [$($before,)* "put", $($after,)* $nbi](call, dest: *mut $type, source: *const $type, count: usize, pe: c_int) {
                rma::put::<_, $is_nbi>(call, dest, source, count, pe)
            }
            fn [$($before,)* "get", $($after,)* $nbi](call, dest: *mut $type, source: *const $type, count: usize, pe: c_int) {
                rma::get::<_, $is_nbi>(call, dest, source, count, pe)
            }
            fn [$($before,)* "put", $($after,)* "_signal", $nbi](
                call, dest: *mut u8, source: *const u8, count: usize, address: *mut u64, value: u64, operation: c_int, pe: c_int
            ) {
                let len = count.saturating_mul(size_of::<$type>());
                rma::put_signal::<$is_nbi>(call, dest, source, len, Signal { address, value, operation }, pe)
            }
        }
    };
}

macro_rules! strided {
    ([$($before:expr),*] [$($after:expr),*] $type:ty) => {
        strided!([$($before),*] [$($after),*] $type, "put", put_strided);
        strided!([$($before),*] [$($after),*] $type, "get", get_strided);
    };
    ([$($before:expr),*] [$($after:expr),*] $type:ty, $verb:literal, $transfer:ident) => {
        export_with_ctx! {
            fn [$($before,)* "i", $verb $(, $after)*](
                call, dest: *mut u8, source: *const u8, dest_stride: isize, source_stride: isize, blocks: usize, pe: c_int
            ) {
                let shape = Strided { size: size_of::<$type>(), dest_stride, source_stride, block: 1, blocks };
                rma::$transfer(call, dest, source, shape, pe)
            }
            fn [$($before,)* "ib", $verb $(, $after)*](
                call, dest: *mut u8, source: *const u8, dest_stride: isize, source_stride: isize, block: usize, blocks: usize, pe: c_int
            ) {
                let shape = Strided { size: size_of::<$type>(), dest_stride, source_stride, block, blocks };
                rma::$transfer(call, dest, source, shape, pe)
            }
        }
    };
}

macro_rules! typed {
    ($name:literal, $type:ty) => {
        contiguous!([$name, "_"] [] $type);
        strided!([$name, "_"] [] $type);
    };
}

macro_rules! sized {
    ($bits:literal, $type:ty) => {
        contiguous!([] [$bits] $type);
        strided!([] [$bits] $type);
    };
}

macro_rules! single {
    ($name:literal, $type:ty) => {
        export_with_ctx! {
            fn [$name, "_p"](call, dest: *mut $type, value: $type, pe: c_int) {
                rma::store(call, dest, value, pe)
            }
            fn [$name, "_g"](call, source: *const $type, pe: c_int) -> $type {
                rma::load(call, source, pe)
            }
        }
    };
}

rma_types!(typed);
scalar_types!(single);
each!(sized: "8" u8, "16" u16, "32" u32, "64" u64, "128" [u64; 2]);
contiguous!([] ["mem"] u8);

export_with_ctx! {
    fn ["signal_add"](call, address: *mut u64, value: u64, pe: c_int) {
        amo::post(call, AmoKind::Add, address, value, pe)
    }
    fn ["signal_set"](call, address: *mut u64, value: u64, pe: c_int) {
        amo::post(call, AmoKind::Swap, address, value, pe)
    }
}
