//! Notices a program that waits by reading a word again and again, and idles as a failed test does.
//!
//! Reads come here only where idling does something: with components to move along, or more PEs
//! than CPUs. Elsewhere they keep the fast path.

use std::cell::Cell;
use std::time::{Duration, Instant};

use oxshmem_framework::sanitizer::Ignored;

use super::guard::Call;
use crate::job::exit;
use crate::rma::CtxHandle;

/// Reads of one word that make a poll.
const REPEATS: u32 = 16;
/// The most words that a poll may go round.
const LONGEST_ROUND: u32 = 4096;
const LONGEST_REST: Duration = Duration::from_millis(2);

/// Finds a cycle in a thread's reads by Brent's method: it keeps one word, and takes another if
/// that has not come back within a window that doubles.
#[derive(Clone, Copy)]
struct Cycle {
    word: (usize, i32),
    value: u64,
    repeats: u32,
    others_since: u32,
    window: u32,
}

#[derive(PartialEq)]
enum Finding {
    Nothing,
    Poll,
    /// The word that was kept has another value.
    Change,
}

impl Cycle {
    const NONE: Self = Self::at((0, 0), 0, 1);

    const fn at(word: (usize, i32), value: u64, window: u32) -> Self {
        Self {
            word,
            value,
            repeats: 0,
            others_since: 0,
            window,
        }
    }

    #[inline]
    fn add(&mut self, word: (usize, i32), value: u64) -> Finding {
        if word != self.word {
            self.others_since += 1;
            if self.others_since >= self.window {
                *self = Self::at(word, value, LONGEST_ROUND.min(2 * self.window));
            }
            return Finding::Nothing;
        }
        if value != self.value {
            // Another word of the round may be the one that is awaited.
            *self = Self::at(word, value, 1);
            return Finding::Change;
        }
        self.window = LONGEST_ROUND.min(2 * (self.others_since + 1));
        (self.others_since, self.repeats) = (0, (self.repeats + 1) % REPEATS);
        match self.repeats {
            0 => Finding::Poll,
            _ => Finding::Nothing,
        }
    }
}

thread_local! {
    static READS: Cell<Cycle> = const { Cell::new(Cycle::NONE) };
    static RESTS_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// After the program has read `address` of the context's `pe`, and changed nothing. `value` is what
/// it saw there, or 0 if that is not known.
#[inline]
pub(crate) fn note(call: Call, address: usize, pe: i32, value: u64) {
    let finding = READS.with(|reads| {
        let mut cycle = reads.get();
        let finding = cycle.add((address, pe), value);
        reads.set(cycle);
        finding
    });
    match finding {
        Finding::Nothing => {}
        Finding::Poll => idle(call),
        // So it was a wait, and no constant.
        Finding::Change => RESTS_UNTIL.set(None),
    }
}

/// The loop may be computing with a constant instead, and a yield can cost it a time slice. So it
/// then runs on for half its share of that time. With a whole share, pollers would feed each other's.
#[inline(never)]
fn idle(call: Call) {
    let began = Instant::now();
    if RESTS_UNTIL.get().is_some_and(|end| began < end) || !exit::takes_part() {
        return;
    }
    let _ignored = Ignored::begin();
    let sharers = call.routine.run(|library| {
        if call.ctx != CtxHandle::DEFAULT {
            call.ctx.context()?.progress()?;
        }
        library.waits.idle()?;
        Ok(library.job.node.pes_per_cpu)
    });
    let now = Instant::now();
    let rest = LONGEST_REST.min((now - began) / (2 * sharers));
    RESTS_UNTIL.set(Some(now + rest));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn polls(cycle: &mut Cycle, addresses: impl Iterator<Item = usize>) -> usize {
        addresses
            .filter(|&at| cycle.add((at, 1), 0) == Finding::Poll)
            .count()
    }

    #[test]
    fn a_round_of_any_length_is_found_after_a_sweep_that_is_not_one() {
        for len in [1, 2, 3, 100, LONGEST_ROUND as usize] {
            let mut cycle = Cycle::NONE;
            assert_eq!(polls(&mut cycle, 10_000..100_000), 0);
            let reads = LONGEST_ROUND as usize + 3 * REPEATS as usize * len;
            assert!(polls(&mut cycle, (0..len).cycle().take(reads)) >= 2);
        }
    }

    #[test]
    fn reading_each_word_a_few_times_is_no_poll() {
        let mut cycle = Cycle::NONE;
        assert_eq!(polls(&mut cycle, (0..100_000).map(|at| at / 8)), 0);
    }
}
