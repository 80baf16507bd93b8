//! How a thread passes the time between polls that find nothing.

use std::thread;
use std::time::{Duration, Instant};

/// It spins, then offers its core between polls, and at last says that it is time to sleep.
#[derive(Clone, Copy)]
pub struct Waiter {
    pub(super) yield_after: Duration,
    sleep_after: Duration,
    idle_since: Option<Instant>,
    polls: u32,
    is_yielding: bool,
    pub(super) should_sleep: bool,
}

impl Waiter {
    /// Both times count from the last event. `yield_after` should be about a round trip.
    pub fn new(yield_after: Duration, sleep_after: Duration) -> Self {
        Self {
            yield_after,
            sleep_after,
            idle_since: None,
            polls: 0,
            is_yielding: false,
            should_sleep: false,
        }
    }

    /// Follows a poll that found nothing. Hold no worker's lock.
    #[inline]
    pub fn pause(&mut self) {
        // Reading the clock takes a good part of a poll's time.
        self.polls = self.polls.wrapping_add(1);
        if !self.is_yielding && !self.polls.is_multiple_of(8) && !self.yield_after.is_zero() {
            return;
        }
        let now = Instant::now();
        let idle = now - *self.idle_since.get_or_insert(now);
        self.should_sleep = idle >= self.sleep_after;
        self.is_yielding = idle >= self.yield_after;
        if self.is_yielding {
            thread::yield_now();
        }
    }
}
