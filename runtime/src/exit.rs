//! The ways in which a PE's process ends.

use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::world;

/// The job is ending, so exit handlers must not wait for other PEs.
static JOB_ENDING: AtomicBool = AtomicBool::new(false);
/// The process is running its exit handlers, and ours has had its turn.
static PAST_HANDLER: AtomicBool = AtomicBool::new(false);
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);

/// Marks this process as the PE, and has it take leave of the launcher when it exits.
pub(crate) fn register() {
    extern "C" fn handler() {
        PAST_HANDLER.store(true, Relaxed);
        after_finalize();
    }
    // It runs after the handler that gives the child variables of its own, which came first.
    extern "C" fn in_child() {
        IS_FORKED_CHILD.store(true, Relaxed);
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handlers do not unwind, and live as long as the process.
    ONCE.call_once(|| unsafe {
        libc::atexit(handler);
        libc::pthread_atfork(None, None, Some(in_child));
    });
}

/// Closes the launcher's connection if the process is exiting. An exit handler that runs after
/// ours may be the one to finalize.
pub(crate) fn after_finalize() {
    if PAST_HANDLER.load(Relaxed)
        && world::get().is_none()
        && takes_part()
        && let Ok(launcher) = oxshmem_bootstrap::connect()
    {
        launcher.close();
    }
}

pub(crate) fn is_forked_child() -> bool {
    IS_FORKED_CHILD.load(Relaxed)
}

/// Whether this process is a PE of a job that goes on.
pub(crate) fn takes_part() -> bool {
    !JOB_ENDING.load(Relaxed) && !is_forked_child()
}

/// Ends this PE as part of a global exit, running the program's exit handlers once.
pub(crate) fn with_job(status: i32) -> ! {
    thread_local!(static IS_EXITING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if !JOB_ENDING.swap(true, SeqCst) {
        IS_EXITING.set(true);
        // SAFETY: only one thread gets here.
        unsafe { libc::exit(status) }
    }
    if IS_EXITING.get() {
        flush_and_exit(status)
    }
    loop {
        std::thread::park();
    }
}

pub(crate) fn flush_and_exit(status: i32) -> ! {
    // SAFETY: a null stream stands for all open ones, and `_exit` has no preconditions.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
