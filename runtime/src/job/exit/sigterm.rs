//! Lets a PE flush its streams before it dies of SIGTERM. The handler only wakes the watcher.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, ptr, thread};

use libc::{SIG_DFL, SIG_IGN, SIGTERM};

use super::{verdict, watcher};

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// Leaves a handler of the program's in place.
pub(super) fn catch() {
    if disposition(SIGTERM) == SIG_DFL {
        // SAFETY: the handler calls only what a handler may.
        unsafe { libc::signal(SIGTERM, ours()) };
    }
}

pub(super) fn has_come() -> bool {
    HAS_COME.load(SeqCst)
}

pub(super) fn is_handled_by_program() -> bool {
    ![SIG_DFL, SIG_IGN, ours()].contains(&disposition(SIGTERM))
}

fn ours() -> usize {
    handler as extern "C" fn(c_int) as usize
}

pub(super) fn disposition(signal: c_int) -> usize {
    // SAFETY: all zeros is a valid `sigaction`, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action);
        action.sa_sigaction
    }
}

extern "C" fn handler(_: c_int) {
    /// In milliseconds. The interrupted thread may have a lock that the flush needs.
    const LONGEST_STAY: u32 = 200;
    // A later handler that passes the signal on does not expect to die of it.
    if disposition(SIGTERM) != ours() {
        return;
    }
    if watcher::thread_id().is_none() {
        die();
    }
    HAS_COME.store(true, SeqCst);
    // SAFETY: it is this thread's `errno`.
    let errno = unsafe { *libc::__errno_location() };
    // A return would cut the program's sleep short and let it run on.
    for _ in 0..LONGEST_STAY {
        verdict::wake_watcher();
        thread::sleep(Duration::from_millis(1));
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

/// Ends the process as the signal would have. A signal handler may call it.
pub(super) fn die() -> ! {
    // SAFETY: all zeros is a valid set, and the calls touch no other memory.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&raw mut set, SIGTERM);
        libc::signal(SIGTERM, SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const set, ptr::null_mut());
        libc::raise(SIGTERM);
        // The first process of a namespace does not die of it.
        libc::_exit(128 + SIGTERM)
    }
}
