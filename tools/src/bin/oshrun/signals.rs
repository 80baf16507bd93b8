//! Receives signals through a descriptor, so that one `poll` waits for everything.

use std::ffi::CStr;
use std::io;
use std::mem::{size_of, zeroed};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGURG, SIGUSR1, SIGUSR2, c_int,
    signalfd_siginfo, sigset_t,
};

/// The signals that end the job. The others in [`PASSED_ON`] only reach the PEs.
pub const FATAL: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const PASSED_ON: [c_int; 4] = [SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT];

pub struct Signals {
    queue: OwnedFd,
    /// The mask that `oshrun` started with, for the PEs.
    pub inherited_mask: sigset_t,
}

impl Signals {
    /// To be called before any thread is started, so that all of them block the signals.
    pub fn catch() -> io::Result<Self> {
        // SAFETY: zero is a valid value of these C structures, every pointer is to a live one or is
        // a null that the call allows, and the new descriptor has no other owner.
        unsafe {
            // An inherited SIG_IGN would make the kernel discard the PEs' statuses.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            let mut caught = zeroed();
            libc::sigemptyset(&mut caught);
            for signal in FATAL.into_iter().chain(PASSED_ON).chain([SIGCHLD, SIGURG]) {
                libc::sigaddset(&mut caught, signal);
            }
            let mut hangup: libc::sigaction = zeroed();
            libc::sigaction(SIGHUP, null(), &mut hangup);
            if hangup.sa_sigaction == libc::SIG_IGN {
                // Under nohup.
                libc::sigdelset(&mut caught, SIGHUP);
            }
            let mut inherited_mask = zeroed();
            libc::sigprocmask(libc::SIG_BLOCK, &caught, &mut inherited_mask);
            let queue = libc::signalfd(-1, &caught, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            if queue < 0 {
                return Err(io::Error::last_os_error());
            }
            let queue = OwnedFd::from_raw_fd(queue);
            Ok(Self {
                queue,
                inherited_mask,
            })
        }
    }

    /// The next signal and the process that it came from.
    pub fn next(&self) -> Option<(c_int, i32)> {
        let mut bytes = [0; size_of::<signalfd_siginfo>()];
        rustix::io::read(&self.queue, &mut bytes).ok()?;
        // SAFETY: the structure is made of integers, so any bytes are valid.
        let info: signalfd_siginfo = unsafe { std::mem::transmute(bytes) };
        Some((info.ssi_signo as c_int, info.ssi_pid as i32))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

/// Sets the calling thread's mask. Safe to call between `fork` and `exec`.
pub fn set_mask(mask: &sigset_t) {
    // SAFETY: the mask is a live one, and the old one need not be returned.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, mask, null_mut()) };
}

/// For example `signal 11 (SIGSEGV, Segmentation fault)`.
pub fn describe(signal: c_int) -> String {
    // SAFETY: `strsignal` returns a string that lasts until its next call, and only this thread
    // calls it.
    let meaning = unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
    match signal_hook::low_level::signal_name(signal) {
        Some(name) => format!("signal {signal} ({name}, {meaning})"),
        None => format!("signal {signal} ({meaning})"),
    }
}
