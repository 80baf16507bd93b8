//! The Fortran API of OpenSHMEM 1.4. Arguments come by reference, and default kinds have 4 bytes.

use std::ffi::c_int;
use std::slice;

use runtime::routines::setup::{self, ThreadLevel};
use runtime::routines::{Call, CtxHandle, Routine, TeamHandle, Unused, contexts, memory};

use crate::arguments::Symmetric;
use crate::process::{VENDOR, VERSION};

/// Exports each function under the name that compilers give it. Parameters in brackets are inputs,
/// which the body gets by value.
macro_rules! fortran {
    ($(
        fn [$($part:expr),+] ($routine:pat_param $(, $arg:ident: $type:tt)*) $(-> $output:ty)? $body:block
    )*) => {$(
        export!(@as [$($part),+, "_"] [$($part),+] ($routine $(, $arg: fortran!(@passed $type))*) $(-> $output)? {
            $(let $arg = fortran!(@read $arg $type);)*
            $body
        });
    )*};
    (@passed [$type:ty]) => { *const $type };
    (@passed $type:ty) => { $type };
    // A common block does not always align its members.
    (@read $arg:ident [$type:ty]) => { $arg.read_unaligned() };
    (@read $arg:ident $type:tt) => { $arg };
}

mod access;
mod collectives;
mod heap;
mod lock;

type Out = *mut c_int;
type Bytes = *mut u8;

fn by_default(routine: Routine) -> Call {
    Call {
        routine,
        ctx: CtxHandle::DEFAULT,
    }
}

fortran! {
    fn ["shmem_init"](routine) {
        setup::initialize(routine, ThreadLevel::Serialized);
    }
    fn ["start_pes"](routine) {
        crate::process::start_pes(routine)
    }
    fn ["shmem_finalize"](routine) {
        setup::finalize(routine, Unused::vouch())
    }
    fn ["shmem_global_exit"](routine, status: [c_int]) {
        setup::global_exit(routine, status)
    }
    fn ["shmem_my_pe"](routine) -> c_int {
        setup::pe(routine)
    }
    fn ["my_pe"](routine) -> c_int {
        setup::pe(routine)
    }
    fn ["shmem_n_pes"](routine) -> c_int {
        setup::n_pes(routine)
    }
    fn ["num_pes"](routine) -> c_int {
        setup::n_pes(routine)
    }
    fn ["shmem_info_get_version"](_, major: Out, minor: Out) {
        major.write(VERSION.0);
        minor.write(VERSION.1);
    }
    // The compiler adds a string's length, and expects it padded.
    fn ["shmem_info_get_name"](_, name: Bytes, len: usize) {
        let padded = VENDOR.to_bytes().iter().copied().chain(std::iter::repeat(b' '));
        slice::from_raw_parts_mut(name, len).iter_mut().zip(padded).for_each(|(to, from)| *to = from);
    }
    fn ["shmem_pe_accessible"](routine, pe: [c_int]) -> c_int {
        memory::is_accessible(routine, None, pe).into()
    }
    fn ["shmem_addr_accessible"](routine, address: Symmetric, pe: [c_int]) -> c_int {
        memory::is_accessible(routine, Some(address), pe).into()
    }
    fn ["shmem_ptr"](routine, address: Symmetric, pe: [c_int]) -> usize {
        memory::pointer(routine, TeamHandle::WORLD, address, pe)
    }
    fn ["shmem_fence"](routine) {
        contexts::fence(by_default(routine))
    }
    fn ["shmem_quiet"](routine) {
        contexts::quiet(by_default(routine))
    }
}

// As in C, caches are coherent.
fortran! {
    fn ["shmem_clear_cache_inv"](_) {}
    fn ["shmem_set_cache_inv"](_) {}
    fn ["shmem_clear_cache_line_inv"](_) {}
    fn ["shmem_set_cache_line_inv"](_) {}
    fn ["shmem_udcflush"](_) {}
    fn ["shmem_udcflush_line"](_) {}
}
