//! A polling program's claim on a worker, during which the progress thread stays away.
//!
//! The program keeps pushing a timer back, so the thread wakes only once the polling has stopped.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

/// In nanoseconds. A PE that stops polling and starts to compute delays its peers by at most this.
const TERM: u64 = 1_000_000;

pub struct Lease {
    timer: OwnedFd,
    origin: Instant,
    /// In nanoseconds from `origin`, and never later than the timer.
    end: AtomicU64,
}

impl Lease {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            timer: time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
            origin: Instant::now(),
            end: AtomicU64::new(0),
        })
    }

    fn now(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    /// Starts a new term if less than half is left, and says if it did.
    pub fn renew(&self) -> bool {
        let now = self.now();
        let term = Itimerspec {
            it_interval: Timespec::default(),
            it_value: Timespec {
                tv_sec: 0,
                tv_nsec: TERM as _,
            },
        };
        let renews = now + TERM / 2 >= self.end.load(SeqCst)
            && time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &term).is_ok();
        if renews {
            self.end.store(now + TERM, SeqCst);
        }
        renews
    }

    pub fn give_up(&self) {
        self.end.store(0, SeqCst);
    }

    /// While the lease lasts, a descriptor that is readable once it has run out.
    pub fn expiry(&self) -> Option<BorrowedFd<'_>> {
        (self.now() < self.end.load(SeqCst)).then(|| self.timer.as_fd())
    }
}
