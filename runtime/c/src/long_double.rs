//! Joins `long_double.c` to the rest, since Rust has no `long double`.
//!
//! rustc exports only its own functions, so each C routine is exported by one that jumps to it.

use std::arch::{global_asm, naked_asm};
use std::ffi::c_int;

use runtime::routines::collectives::{Element, OperatorCode, Reduction};
use runtime::routines::{Call, CtxHandle, Dest, Routine, Source, Target, rma};

/// Its bytes, for routines that only move them.
pub type LongDouble = [u64; 2];

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

#[cfg(target_arch = "riscv64")]
macro_rules! jump {
    () => {
        "tail {}"
    };
}

macro_rules! export_from_c {
    ($($name:literal => $function:ident),*) => {$(
        unsafe extern "C" {
            fn $function();
        }
        export_from_c!($name, $function);
        export_from_c!(concat!("p", $name), $function);
    )*};
    ($symbol:expr, $function:ident) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn exported() {
                naked_asm!(jump!(), sym $function)
            }
        };
    };
}

export_from_c! {
    "shmem_longdouble_p" => oxshmem_longdouble_p,
    "shmem_longdouble_g" => oxshmem_longdouble_g,
    "shmem_ctx_longdouble_p" => oxshmem_ctx_longdouble_p,
    "shmem_ctx_longdouble_g" => oxshmem_ctx_longdouble_g
}

/// Gives C a name for a transfer of one element, without exporting that name as `no_mangle` would.
macro_rules! lend_to_c {
    ($($symbol:literal => $transfer:ident($dest:ident, $source:ident) $target:expr, $local:expr);*) => {$(
        unsafe extern "C" fn $transfer(routine: Routine, ctx: CtxHandle, $dest: *mut LongDouble, $source: *const LongDouble, pe: c_int) {

            rma::transfer(Call { routine, ctx }, Target::new($target), $local, pe)
        }
        global_asm!(
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            concat!($symbol, ":"),
            jump!(),
            sym $transfer
        );
    )*};
}

lend_to_c! {
    // SAFETY: the local side is a variable of the C function.
    "oxshmem_put_long_double" => put(dest, source) dest, unsafe { Source::<false>::new(source, 1) };
    // SAFETY: the same.
    "oxshmem_get_long_double" => get(dest, source) source, unsafe { Dest::<false>::new(dest, 1) }
}

macro_rules! reductions {
    ($element:ident: $($name:ident = $operator:ident $kernel:ident),*) => {$(
        unsafe extern "C" {
            fn $kernel(out: *mut u8, a: *const u8, b: *const u8, count: usize);
        }
        // SAFETY: the C function works on `count` elements of that size.
        pub const $name: Reduction = unsafe { Reduction::new(Element::$element, size_of::<LongDouble>(), OperatorCode::$operator, $kernel) };
    )*};
}

reductions! {
    LONG_DOUBLE:
    MAX = MAX oxshmem_longdouble_max,
    MIN = MIN oxshmem_longdouble_min,
    SUM = SUM oxshmem_longdouble_sum,
    PROD = PROD oxshmem_longdouble_prod
}

reductions! {
    OTHER:
    QUAD_MAX = MAX oxshmem_quad_max,
    QUAD_MIN = MIN oxshmem_quad_min,
    QUAD_SUM = SUM oxshmem_quad_sum,
    QUAD_PROD = PROD oxshmem_quad_prod
}
