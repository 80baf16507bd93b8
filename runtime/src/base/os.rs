//! The calls of the C library that have no safe wrapper, and need no promise from their caller.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::ptr;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, open};

/// The library is never unloaded, so the handler is still there at exit.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: a function of this type cannot unwind.
    unsafe { libc::atexit(handler) };
}

/// Sleeps while the word at `address` holds `seen`, until it is woken, interrupted or past `limit`.
pub(crate) fn futex_wait(address: usize, seen: u32, limit: Option<Duration>) {
    let limit = limit.map(|limit| libc::timespec {
        tv_sec: limit.as_secs() as _,
        tv_nsec: limit.subsec_nanos().into(),
    });
    let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: only the kernel reads the word, and it fails if that is not mapped.
    unsafe { libc::syscall(libc::SYS_futex, address, libc::FUTEX_WAIT, seen, limit) };
}

/// Wakes all who sleep on the word at `address`. A signal handler may call it. It may set `errno`.
pub(crate) fn futex_wake(address: usize) {
    // SAFETY: it touches no memory.
    unsafe { libc::syscall(libc::SYS_futex, address, libc::FUTEX_WAKE, i32::MAX) };
}

/// In nanoseconds.
pub(crate) fn now(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec::default();
    // SAFETY: it stores one `timespec`.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(crate) fn auxiliary_value(key: libc::c_ulong) -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::getauxval(key) }
}

/// A peer in another PID namespace has the number 0, for which rustix's call fails.
pub(crate) fn is_same_user(socket: &OwnedFd) -> bool {
    let mut peer = MaybeUninit::<libc::ucred>::uninit();
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: the call writes at most `len` bytes, and all of them if it succeeds.
    unsafe {
        let place = peer.as_mut_ptr().cast();
        libc::getsockopt(socket.as_raw_fd(), level, option, place, &raw mut len) == 0
            && peer.assume_init().uid == rustix::process::geteuid().as_raw()
    }
}

/// Fills each of descriptors 0 to 2 that is closed with one that cannot be read, written or
/// inherited. Otherwise a memory file or a socket would take the number, and get the program's output.
pub(crate) fn reserve_standard_descriptors() {
    while let Ok(filler) = open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        && filler.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _ = filler.into_raw_fd();
    }
}
