//! What the library does to the process that loads it, and the routines that start and end a PE.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::Once;

use runtime::routines::setup::{self, ThreadLevel};
use runtime::routines::{Routine, Unused};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        setup::prepare();
        setup::keep_output();
    }
    construct
};

/// A failing PE must not wait for the others: the launcher ends the job instead.
extern "C" fn finalize_if_successful(status: c_int, _: *mut c_void) {
    if status == 0 {
        // SAFETY: the program has ended.
        let unused = unsafe { Unused::vouch() };
        setup::finalize(routine!("the finalization that start_pes implies"), unused);
    }
}

/// Of the standard.
pub const VERSION: (c_int, c_int) = (1, 6);
pub const VENDOR: &CStr = c"oxshmem";

pub const LEVELS: [ThreadLevel; 4] = [
    ThreadLevel::Single,
    ThreadLevel::Funneled,
    ThreadLevel::Serialized,
    ThreadLevel::Multiple,
];

export! {
    fn ["shmem_init"](routine) {
        setup::initialize(routine, ThreadLevel::Serialized);
    }
    fn ["shmem_init_thread"](routine, requested: c_int, provided: *mut c_int) -> c_int {
        let level = setup::initialize(routine, LEVELS[requested.clamp(0, 3) as usize]);
        if let Some(provided) = provided.as_mut() {
            *provided = level as c_int;
        }
        0
    }
    fn ["start_pes"](routine, _pes: c_int) {
        start_pes(routine)
    }
    fn ["shmem_finalize"](routine) {
        setup::finalize(routine, Unused::vouch())
    }
    fn ["shmem_global_exit"](routine, status: c_int) -> ! {
        setup::global_exit(routine, status)
    }
    fn ["shmem_query_initialized"](_, initialized: *mut c_int) {
        initialized.write(setup::is_initialized().into())
    }
    fn ["shmem_query_thread"](routine, provided: *mut c_int) {
        provided.write(setup::thread_level(routine) as c_int)
    }
    fn ["shmem_my_pe"](routine) -> c_int {
        setup::pe(routine)
    }
    fn ["_my_pe"](routine) -> c_int {
        setup::pe(routine)
    }
    fn ["shmem_n_pes"](routine) -> c_int {
        setup::n_pes(routine)
    }
    fn ["_num_pes"](routine) -> c_int {
        setup::n_pes(routine)
    }
    fn ["shmem_info_get_version"](_, major: *mut c_int, minor: *mut c_int) {
        major.write(VERSION.0);
        minor.write(VERSION.1);
    }
    fn ["shmem_info_get_name"](_, name: *mut c_char) {
        libc::strcpy(name, VENDOR.as_ptr());
    }
}

pub fn start_pes(routine: Routine) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        setup::initialize(routine, ThreadLevel::Serialized);
        // SAFETY: the handler does not unwind, and the library is never unloaded.
        unsafe { on_exit(finalize_if_successful, ptr::null_mut()) };
    });
}

// The standard gives these nothing to do: the first is for profiling tools to replace, and the
// others were for machines whose caches were not coherent.
export! {
    fn ["shmem_pcontrol"](_) {}
    fn ["shmem_clear_cache_inv"](_) {}
    fn ["shmem_set_cache_inv"](_) {}
    fn ["shmem_clear_cache_line_inv"](_) {}
    fn ["shmem_set_cache_line_inv"](_) {}
    fn ["shmem_udcflush"](_) {}
    fn ["shmem_udcflush_line"](_) {}
}
