//! Puts the runtime's fork handlers before all others, even those that are registered before the
//! library's constructor runs, as an allocator's are.

use std::ffi::{c_char, c_int, c_void};

use runtime::routines::setup;

type Handler = Option<unsafe extern "C" fn()>;
type Register = unsafe extern "C" fn(Handler, Handler, Handler, *mut c_void) -> c_int;

unsafe extern "C" {
    /// Null until the C library has been initialized.
    static environ: *const *const c_char;
}

/// What the GNU C library's `pthread_atfork` calls.
///
/// # Safety
/// As for `pthread_atfork`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __register_atfork(
    prepare: Handler,
    parent: Handler,
    child: Handler,
    library: *mut c_void,
) -> c_int {
    setup::register_fork_handlers();
    // SAFETY: it is only read.
    if unsafe { !environ.is_null() } {
        // A library that registers handlers in its constructor, as OpenBLAS does, may be about to
        // start threads. Before that a sanitizer may be starting, and cannot take our calls yet.
        setup::prepare();
    }
    // SAFETY: the symbol has this type. Nothing follows this library if the C library precedes it.
    unsafe {
        let find = |place| libc::dlsym(place, c"__register_atfork".as_ptr());
        let next = Some(find(libc::RTLD_NEXT)).filter(|next| !next.is_null());
        let next = next.unwrap_or_else(|| find(libc::RTLD_DEFAULT));
        std::mem::transmute::<*mut c_void, Register>(next)(prepare, parent, child, library)
    }
}
