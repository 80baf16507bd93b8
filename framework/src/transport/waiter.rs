//! How a thread passes the time between polls that find nothing.

use std::thread;
use std::time::{Duration, Instant};

/// It spins, then offers its core between polls, and at last says that it is time to sleep.
#[derive(Clone, Copy)]
pub struct Waiter {
    pub(super) yield_after: Duration,
    sleep_after: Duration,
    idle_since: Option<Instant>,
    pub(super) should_sleep: bool,
}

impl Waiter {
    /// Both times count from the last event. `yield_after` should be about a round trip.
    pub fn new(yield_after: Duration, sleep_after: Duration) -> Self {
        Self {
            yield_after,
            sleep_after,
            idle_since: None,
            should_sleep: false,
        }
    }

    /// Follows a poll that found nothing. Hold no worker's lock.
    #[inline]
    pub fn pause(&mut self) {
        let now = Instant::now();
        let idle = now - *self.idle_since.get_or_insert(now);
        self.should_sleep = idle >= self.sleep_after;
        if idle >= self.yield_after {
            thread::yield_now();
        }
    }
}
