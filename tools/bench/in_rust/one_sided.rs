//! PE 0 works on the memory of PE 1, or the two take turns.

use std::slice;

use oxshmem::{Cmp, Signal, Strides};

use crate::kernel::{Bench, holds_pattern, pattern};

impl Bench<'_> {
    pub fn put_word(&self, count: u64) -> bool {
        let (job, word) = (self.job, self.word(0));
        self.time_first(|| {
            for value in 1..count + 1 {
                job.store(word, value, 1);
                job.quiet();
            }
        });
        word.get() == if self.me == 1 { count } else { 0 }
    }

    pub fn get_word(&self, count: u64) -> bool {
        let (job, word) = (self.job, self.word(pattern(self.me, 0)));
        let sum: u64 = self.time_first(|| (0..count).map(|_| job.load(word, 1)).sum());
        self.me != 0 || sum == count * pattern(1, 0)
    }

    pub fn fetch_add(&self, count: u64) -> bool {
        self.count_up(count, |word, _| self.job.atomic_fetch_add(word, 1, 1))
    }

    pub fn compare_swap(&self, count: u64) -> bool {
        self.count_up(count, |word, old| {
            self.job.atomic_compare_swap(word, old, old + 1, 1)
        })
    }

    /// `step` adds one to the word, which it is told the value of, and returns what it found.
    fn count_up(&self, count: u64, step: impl Fn(&oxshmem::Sym<u64>, u64) -> u64) -> bool {
        let word = self.word(0);
        let differ = |so_far, old| so_far | (step(word, old) ^ old);
        self.time_first(|| (0..count).fold(0, differ)) == 0 && (self.me != 1 || word.get() == count)
    }

    pub fn put_block(&self, words: usize, count: u64, quiets_each: bool) -> bool {
        let (job, (dest, source)) = (self.job, self.prepare(0, words));
        self.time_first(|| {
            for _ in 0..count {
                job.put(dest, source, 1);
                if quiets_each {
                    job.quiet();
                }
            }
            job.quiet();
        });
        self.me != 1 || holds_pattern(dest, 0, 0)
    }

    pub fn get_block(&self, words: usize, count: u64) -> bool {
        let (job, (dest, source)) = (self.job, self.prepare(0, words));
        self.time_first(|| (0..count).for_each(|_| job.get(dest, source, 1)));
        self.me != 0 || holds_pattern(dest, 1, 0)
    }

    pub fn message_rate(&self, count: u64) -> bool {
        const WINDOW: usize = 64;
        let (job, count, (dest, source)) = (self.job, count as usize, self.prepare(0, WINDOW));
        self.time_first(|| {
            for sent in (0..count).step_by(WINDOW) {
                job.scope(|scope| {
                    let window = &dest[..WINDOW.min(count - sent)];
                    for (dest, source) in window.iter().zip(source) {
                        scope.put(slice::from_ref(dest), slice::from_ref(source), 1);
                    }
                });
            }
        });
        self.me != 1 || holds_pattern(&dest[..WINDOW.min(count)], 0, 0)
    }

    pub fn put_strided(&self, words: usize, count: u64) -> bool {
        const STRIDE: usize = 4;
        let (job, (dest, source)) = (self.job, self.prepare(0, words * STRIDE));
        let strides = Strides {
            dest: STRIDE,
            source: 1,
            block: 1,
            blocks: words,
        };
        self.time_first(|| {
            for _ in 0..count {
                job.put_strided(dest, source, strides, 1);
                job.quiet();
            }
        });
        let expected = |at| match (self.me, at % STRIDE) {
            (1, 0) => pattern(0, at / STRIDE),
            _ => 0,
        };
        (0..).zip(dest).all(|(at, word)| word.get() == expected(at))
    }

    pub fn ping_pong(&self, count: u64) -> bool {
        let (job, me, (letter, _)) = (self.job, self.me, self.prepare(0, 2));
        let (payload, signal) = (&letter[..1], &letter[1]);
        let send = |number| job.put_signal(payload, &[number], signal, Signal::Set(number), 1 - me);
        self.time(|| {
            let mut is_right = true;
            for number in 1..count + 1 {
                if me == 0 {
                    send(number);
                }
                signal.wait_until(Cmp::Eq, number);
                is_right &= payload[0].get() == number;
                if me == 1 {
                    send(number);
                }
            }
            is_right
        })
    }

    /// A token goes round the PEs, and each polls its own word for it.
    pub fn fetch_poll(&self, count: u64) -> bool {
        let (job, me, token) = (self.job, self.me, self.word(0));
        let (pes, mut laps) = (job.n_pes(), 0);
        self.time(|| {
            for hop in 0..count as usize {
                if hop % pes == me {
                    job.atomic_add(token, 1, (me + 1) % pes);
                }
                if (hop + 1) % pes == me {
                    laps += 1;
                    while job.atomic_fetch(token, me) < laps {}
                }
            }
        });
        token.get() == laps
    }

    /// The first `takers` PEs share `count` turns at a counter that only the lock protects.
    pub fn locked_increment(&self, takers: usize, count: u64) -> bool {
        let (job, word, lock) = (self.job, self.word(0), &mut *self.lock.borrow_mut());
        let turns = if self.me < takers { count } else { 0 };
        self.time(|| {
            for _ in (self.me as u64..turns).step_by(takers) {
                let _held = lock.acquire();
                job.store(word, job.load(word, 1) + 1, 1);
            }
        });
        self.me != 1 || word.get() == count
    }
}
