//! What PMIx and PMI-1 have in common: their only way to end a job is to kill every PE at once.

use std::env;
use std::io::{stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::fs::FileType;

use crate::{connect, exit_now, flush_c_streams, print};

/// The process that called global exit, and its status.
static EXIT: OnceLock<(u32, i32)> = OnceLock::new();

/// Runs after the program's exit handlers and destructors, which an earlier abort would cut short.
#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH_EXIT: extern "C" fn() = finish_exit;

extern "C" fn finish_exit() {
    if let Some(&(process, status)) = EXIT.get()
        && process == std::process::id()
        && let Ok(launcher) = connect()
    {
        launcher.abort(status, "");
    }
}

pub(crate) fn announce_exit(status: i32) {
    let _ = EXIT.set((std::process::id(), status));
}

/// Whether the connection is still needed for a global exit.
pub(crate) fn is_exiting() -> bool {
    EXIT.get().is_some()
}

/// Gets this PE's output to safety, and then has the launcher end the job.
pub(crate) fn abort(status: i32, message: &str, tell_launcher: impl FnOnce()) -> ! {
    // SAFETY: neither call touches memory. The alarm ends a flush or a request that hangs.
    unsafe {
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(10);
    }
    flush_c_streams();
    if !message.is_empty() {
        print(message);
    }
    let deadline = Instant::now() + Duration::from_millis(500);
    while (is_unread(stdout().as_fd()) || is_unread(stderr().as_fd())) && Instant::now() < deadline
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    tell_launcher();
    exit_now(status)
}

fn is_unread(stream: BorrowedFd) -> bool {
    rustix::fs::fstat(stream).is_ok_and(|s| FileType::from_raw_mode(s.st_mode) == FileType::Fifo)
        && rustix::io::ioctl_fionread(stream).is_ok_and(|bytes| bytes > 0)
}

/// A PE that is killed cannot flush, so its finished lines must not wait in a buffer.
pub(crate) fn buffer_output_by_line() {
    unsafe extern "C" {
        #[link_name = "stdout"]
        static STDOUT: *mut libc::FILE;
        fn __fbufsize(stream: *mut libc::FILE) -> usize;
    }
    // SAFETY: the C library's own stream is passed to its own functions, which lock it. Linux's C
    // libraries allow the mode to change after output, as long as the buffer stays.
    unsafe {
        let is_unbuffered = __fbufsize(STDOUT) == 1;
        if !is_unbuffered {
            libc::fflush(STDOUT);
            libc::setvbuf(STDOUT, std::ptr::null_mut(), libc::_IOLBF, 0);
        }
    }
}

/// Many jobs of one PE each are rarely what `srun -n 8` was meant to start.
pub(crate) fn warn_if_unconnected() {
    let number = |name| env::var(name).ok()?.parse::<u32>().ok();
    if number("SLURM_STEP_NUM_TASKS") > Some(1) && number("SLURM_PROCID") == Some(0) {
        print(
            "warning: srun offers no PMI, so each task is a job of one PE; \
             for one job, use srun --mpi=pmix or --mpi=pmi2",
        );
    }
}
