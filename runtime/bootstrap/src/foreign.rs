//! What PMIx and PMI-1 have in common: their only way to end a job is to kill every PE at once.

use std::io::{stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::fs::FileType;

use crate::{exit_now, print, streams};

/// Gets this PE's output to safety, and then has the launcher end the job.
pub(crate) fn abort(status: i32, message: &str, tell_launcher: impl FnOnce()) -> ! {
    // SAFETY: neither call touches memory. The alarm ends a flush or a request that hangs.
    unsafe {
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(10);
    }
    streams::seal();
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
