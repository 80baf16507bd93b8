//! A polling program's claim on a worker, during which the progress thread stays away.
//!
//! The program keeps pushing a timer back, so the thread wakes only once the polling has stopped.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::Turn;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

pub struct Lease {
    timer: OwnedFd,
    /// In nanoseconds.
    term: u64,
    origin: Instant,
    /// In nanoseconds from `origin`, and never later than the timer.
    end: AtomicU64,
}

impl Lease {
    /// `term` is less than a second.
    pub fn new(term: Duration) -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Self {
            timer: time::timerfd_create(TimerfdClockId::Monotonic, flags)?,
            term: term.as_nanos() as u64,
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
                tv_nsec: self.term as _,
            },
        };
        let renews = now + self.term / 2 >= self.end.load(SeqCst)
            && time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &term).is_ok();
        if renews {
            self.end.store(now + self.term, SeqCst);
        }
        renews
    }

    pub fn give_up(&self) {
        self.end.store(0, SeqCst);
    }

    /// Has the end of a term wake the progress thread. Says, once, if one has ended.
    pub fn has_ended(&self, turn: &mut Turn) -> bool {
        turn.watch(&self.timer) && rustix::io::read(&self.timer, &mut [0; 8]).is_ok()
    }

    /// While the lease lasts, a descriptor that is readable once it has run out.
    pub fn expiry(&self) -> Option<BorrowedFd<'_>> {
        (self.now() < self.end.load(SeqCst)).then(|| self.timer.as_fd())
    }
}
