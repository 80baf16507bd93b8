//! Yields the CPU, unless that has lately been dear.
//!
//! Among PEs that wait, a yield comes back in microseconds. Beside a process that computes it
//! forfeits a whole time slice, whereas a sleeper that wakes gets the CPU back at once.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

/// Only a process that used up its slice keeps the CPU this long.
const DEAR: Duration = Duration::from_millis(1);
const SHORTEST_ABSTENTION: Duration = Duration::from_millis(2);
/// Trying again costs one slice in this long.
const LONGEST_ABSTENTION: Duration = Duration::from_millis(256);
/// A dear yield this soon after an abstention shows that the cause is still there.
const RELAPSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
struct Abstention {
    until: Instant,
    length: Duration,
}

impl Abstention {
    fn after(last: Option<Self>, now: Instant) -> Self {
        let relapsed = last.filter(|last| now < last.until + RELAPSE);
        let length = relapsed.map_or(SHORTEST_ABSTENTION, |last| 2 * last.length);
        let length = length.min(LONGEST_ABSTENTION);
        let until = now + length;
        Self { until, length }
    }
}

thread_local!(static LAST: Cell<Option<Abstention>> = const { Cell::new(None) });

/// Returns false, without yielding, if the caller had better sleep.
pub(crate) fn try_yield(now: Instant) -> bool {
    let last = LAST.get();
    if last.is_some_and(|last| now < last.until) {
        return false;
    }
    thread::yield_now();
    let back = Instant::now();
    if back - now > DEAR {
        LAST.set(Some(Abstention::after(last, back)));
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abstentions_double_while_the_cause_lasts_and_start_over_once_it_has_gone() {
        let mut last = Abstention::after(None, Instant::now());
        for millis in [4, 8, 16, 32, 64, 128, 256, 256] {
            last = Abstention::after(Some(last), last.until + DEAR);
            assert_eq!(last.length.as_millis(), millis);
        }
        let much_later = Abstention::after(Some(last), last.until + RELAPSE);
        assert_eq!(much_later.length, SHORTEST_ABSTENTION);
    }
}
