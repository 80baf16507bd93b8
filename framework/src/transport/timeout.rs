//! How long a peer may stay silent.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::{Error, Result};

/// It sums the intervals that its owner meant to wait. The clock would count a job's suspension.
pub struct Timeout {
    limit: Duration,
    parameter: &'static str,
    nanoseconds: AtomicU64,
}

impl Timeout {
    /// `limit` is the value of `parameter`. Zero waits for ever.
    pub fn new(limit: Duration, parameter: &'static str) -> Self {
        Self {
            limit,
            parameter,
            nanoseconds: AtomicU64::new(0),
        }
    }

    /// The peer has shown life.
    pub fn reset(&self) {
        self.nanoseconds.store(0, Relaxed);
    }

    /// It has been silent for another `interval`. Fails if that reaches the limit.
    pub fn spend(&self, interval: Duration) -> Result<()> {
        let before = (self.nanoseconds).fetch_add(interval.as_nanos() as u64, Relaxed);
        let (limit, name) = (self.limit, self.parameter);
        match limit.is_zero() || Duration::from_nanos(before) + interval < limit {
            true => Ok(()),
            false => Err(Error::failed(format!("no answer for {limit:?} ({name})"))),
        }
    }
}
