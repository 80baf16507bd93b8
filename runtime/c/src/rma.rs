//! Put and get, in every form.

use std::ffi::c_int;

use runtime::routines::amo::{self, AmoKind};
use runtime::routines::rma::{self, Signal};
use runtime::routines::{Call, Dest, Shape, Source, Strided, inline};

use crate::arguments::Symmetric;

/// For `oxshmem/inline.h`. They are pointers, since a linker may copy a variable into the program.
#[unsafe(export_name = "oxshmem_direct_1")]
static DIRECT_1: &inline::First = &inline::TABLE.first;
#[unsafe(export_name = "oxshmem_direct_2")]
static DIRECT_2: &inline::Table = &inline::TABLE;

/// The forms whose names are the routine's with `$before` and `$after` around it.
macro_rules! contiguous {
    ([$($before:expr),*] [$($after:expr),*] $type:ty) => {
        contiguous!([$($before),*] [$($after),*] $type, "", false);
        contiguous!([$($before),*] [$($after),*] $type, "_nbi", true);
    };
    ([$($before:expr),*] [$($after:expr),*] $type:ty, $nbi:literal, $is_nbi:literal) => {
        export_with_ctx! {
            fn [$($before,)* "put", $($after,)* $nbi](call, dest: Symmetric, source: *const $type, count: usize, pe: c_int) {
                rma::transfer(call, dest, Source::<$is_nbi>::new(source, count), pe)
            }
            fn [$($before,)* "get", $($after,)* $nbi](call, dest: *mut $type, source: Symmetric, count: usize, pe: c_int) {
                rma::transfer(call, source, Dest::<$is_nbi>::new(dest, count), pe)
            }
            fn [$($before,)* "put", $($after,)* "_signal", $nbi](
                call, dest: Symmetric, source: *const $type, count: usize, word: Symmetric, value: u64, operation: c_int, pe: c_int
            ) {
                rma::put_signal::<$is_nbi>(call, dest, Source::new(source, count), Signal { word, value, operation }, pe)
            }
        }
    };
}

/// # Safety
/// Each block of `source` can be read.
#[inline(always)]
pub unsafe fn put_strided(call: Call, dest: *mut u8, source: *const u8, shape: Strided, pe: c_int) {
    // SAFETY: as the caller promises.
    let source = unsafe { Source::strided(source, shape, shape.source_stride) };
    rma::transfer_strided(call, Symmetric::new(dest), source, shape, pe);
}

/// # Safety
/// Each block of `dest` can be written.
#[inline(always)]
pub unsafe fn get_strided(call: Call, dest: *mut u8, source: *const u8, shape: Strided, pe: c_int) {
    // SAFETY: as the caller promises.
    let dest = unsafe { Dest::strided(dest, shape, shape.dest_stride) };
    rma::transfer_strided(call, Symmetric::new(source), dest, shape, pe);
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
                let shape = Strided::of(size_of::<$type>(), 1, blocks, [dest_stride, source_stride]);
                $transfer(call, dest, source, shape, pe)
            }
            fn [$($before,)* "ib", $verb $(, $after)*](
                call, dest: *mut u8, source: *const u8, dest_stride: isize, source_stride: isize, block: usize, blocks: usize, pe: c_int
            ) {
                let shape = Strided::of(size_of::<$type>(), block, blocks, [dest_stride, source_stride]);
                $transfer(call, dest, source, shape, pe)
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
            fn [$name, "_p"](call, dest: Symmetric, value: $type, pe: c_int) {
                rma::store(call, dest, value, pe)
            }
            fn [$name, "_g"](call, source: Symmetric, pe: c_int) -> $type {
                rma::load(call, source, pe)
            }
        }
    };
}

rma_types!(typed);
typed!("longdouble", crate::long_double::LongDouble);
rma_types!(single);
each!(sized: "8" u8, "16" u16, "32" u32, "64" u64, "128" [u64; 2]);
contiguous!([] ["mem"] u8);

export_with_ctx! {
    fn ["signal_add"](call, address: Symmetric, value: u64, pe: c_int) {
        amo::post(call, AmoKind::Add, address, value, pe)
    }
    fn ["signal_set"](call, address: Symmetric, value: u64, pe: c_int) {
        amo::post(call, AmoKind::Swap, address, value, pe)
    }
}
