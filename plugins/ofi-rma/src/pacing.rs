//! When a message goes.
//!
//! Sending costs microseconds whatever a message holds, so a run of operations should share one. A
//! run ends when the program waits or computes, and the next is taken to be as long as the last.

use std::time::{Duration, Instant};

/// Operations that a peer may be waiting for go at once, until this many come in a row.
const STREAK: u32 = 16;
/// A longer pause between operations means that the program has been computing.
const PAUSE: Duration = Duration::from_micros(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    /// A non-blocking call.
    Deferred,
    /// A blocking put, which may be a flag.
    Blocking,
    /// A signal, or an atomic operation.
    Signal,
    /// The caller waits for its result.
    Awaited,
    /// The caller is about to add more.
    Partial,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Pace {
    Hold,
    Send,
    /// A quiet is likely to come next, so the message asks for its answer.
    Ask,
}

pub struct Pacing {
    run: u32,
    /// The run since the last fence. What follows a fence is usually a flag.
    streak: u32,
    expected: u32,
    expects_quiet: bool,
    last: Instant,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            run: 0,
            streak: 0,
            expected: 1,
            expects_quiet: false,
            last: Instant::now(),
        }
    }
}

impl Pacing {
    #[inline]
    pub fn next(&mut self, urgency: Urgency, now: impl FnOnce() -> Instant) -> Pace {
        match urgency {
            Urgency::Awaited => return Pace::Send,
            Urgency::Partial => return Pace::Hold,
            _ => {}
        }
        if self.may_have_ended() && now() - self.last > PAUSE {
            self.end_run(false);
        }
        (self.run, self.streak) = (self.run.saturating_add(1), self.streak.saturating_add(1));
        let is_urgent = match urgency {
            Urgency::Signal => true,
            Urgency::Blocking => self.run > self.expected,
            _ => false,
        };
        match self.run == self.expected {
            true if self.expects_quiet => Pace::Ask,
            true => Pace::Send,
            false if is_urgent && self.streak <= STREAK => Pace::Send,
            false => Pace::Hold,
        }
    }

    /// Reading the clock in the middle of a long run would cost more than its operations do.
    #[inline]
    fn may_have_ended(&self) -> bool {
        self.run.wrapping_sub(self.expected) < STREAK
    }

    /// Follows each operation, since the time that sending takes is not the program's.
    #[inline]
    pub fn has_issued(&mut self, now: impl FnOnce() -> Instant) {
        if self.may_have_ended() {
            self.last = now();
        }
    }

    pub fn fence(&mut self) {
        self.streak = 0;
    }

    #[inline]
    pub fn end_run(&mut self, is_quiet: bool) {
        if self.run > 0 {
            (self.expected, self.expects_quiet) = (self.run, is_quiet);
            (self.run, self.streak) = (0, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Pace::*;
    use super::*;

    fn run(pacing: &mut Pacing, urgency: Urgency, len: usize, at: Instant) -> Vec<Pace> {
        let each = |_| {
            let pace = pacing.next(urgency, || at);
            pacing.has_issued(|| at);
            pace
        };
        (0..len).map(each).collect()
    }

    #[test]
    fn a_put_between_computations_goes_at_once() {
        let (mut pacing, start) = (Pacing::default(), Instant::now());
        for step in 0..5 {
            assert_eq!(
                run(&mut pacing, Urgency::Deferred, 1, start + 2 * PAUSE * step),
                [Send]
            );
        }
    }

    #[test]
    fn a_run_that_repeats_is_one_message_that_asks() {
        let (mut pacing, now) = (Pacing::default(), Instant::now());
        assert_eq!(
            run(&mut pacing, Urgency::Deferred, 3, now),
            [Send, Hold, Hold]
        );
        pacing.end_run(true);
        assert_eq!(
            run(&mut pacing, Urgency::Deferred, 3, now),
            [Hold, Hold, Ask]
        );
    }

    #[test]
    fn signals_are_held_only_in_a_long_run_without_a_fence() {
        let (mut pacing, now) = (Pacing::default(), Instant::now());
        assert_eq!(
            run(&mut pacing, Urgency::Signal, 18, now)[15..],
            [Send, Hold, Hold]
        );
        pacing.fence();
        assert_eq!(run(&mut pacing, Urgency::Signal, 1, now), [Send]);
    }
}
