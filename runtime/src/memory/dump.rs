//! Keeps untouched memory out of core dumps.
//!
//! The kernel skips the untouched pages of private memory, but allocates and writes those of a memory
//! file. So just before a dump, a signal handler marks the files' holes as not to be dumped.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use rustix::process::{Resource, getrlimit};

use super::statics;

/// Those whose default action dumps core.
const SIGNALS: [c_int; 10] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGQUIT,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGTRAP,
    libc::SIGXCPU,
    libc::SIGXFSZ,
];

/// Takes only the signals that nobody handles or ignores, and none if core dumps are off.
pub(super) fn install_handlers() {
    if getrlimit(Resource::Core).current == Some(0) {
        return;
    }
    for signal in SIGNALS {
        // SAFETY: all zeros is a valid `sigaction`, and the handler only makes system calls.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &raw mut action);
            if action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = before_dump as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(signal, &raw const action, ptr::null_mut());
            }
        }
    }
}

extern "C" fn before_dump(signal: c_int, cause: *mut libc::siginfo_t, _: *mut c_void) {
    statics::leave_holes_out_of_dump();
    oxshmem_components::leave_holes_out_of_dump();
    // SAFETY: these are system calls. The signal is blocked until the handler returns, so the dump
    // shows the place and the cause of the first.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        let (process, thread) = (libc::getpid(), libc::gettid());
        // A later handler that passes the signal on may not give the cause.
        if libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, cause) != 0 {
            libc::raise(signal);
        }
    }
}
