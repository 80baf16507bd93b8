//! Which PEs have been heard from lately, on any worker.
//!
//! The answer to a probe can queue behind a transfer of any length, so every message counts as life.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Time is counted in periods, from one check of the endpoints to the next.
pub struct Liveness {
    period: AtomicU32,
    /// For each PE, the period of its last message. Only the pages of those in contact are touched.
    heard: Box<[AtomicU32]>,
}

impl Liveness {
    pub fn new(n_pes: u32) -> Self {
        Self {
            // Zero stands for long ago.
            period: AtomicU32::new(1),
            // SAFETY: zeroes are valid counts.
            heard: unsafe { Box::new_zeroed_slice(n_pes as usize).assume_init() },
        }
    }

    /// Says if this is the PE's first message in the period.
    #[inline]
    pub fn hear(&self, pe: u32) -> bool {
        let period = self.period.load(Relaxed);
        let last = self.heard.get(pe as usize);
        let stale = last.filter(|last| last.load(Relaxed) != period);
        stale.inspect(|last| last.store(period, Relaxed)).is_some()
    }

    pub fn end_period(&self) {
        self.period.fetch_add(1, Relaxed);
    }

    /// Whether a message has come since the start of the period that ended last.
    pub fn was_heard(&self, pe: u32) -> bool {
        let last = self.heard[pe as usize].load(Relaxed);
        self.period.load(Relaxed).wrapping_sub(last) <= 1
    }
}
