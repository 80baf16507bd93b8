//! PE 0 works on the memory of PE 1, or the two take turns.

use std::slice;
use std::time::{Duration, Instant, UNIX_EPOCH};

use oxshmem::{Cmp, Local, Signal, Strides, SymArray};

use crate::kernel::{Bench, PAGE, holds_pattern, pattern};

const TABLE_BITS: u32 = 26;

impl<'job> Bench<'job> {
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

    /// Zeros that PE 1 has written and PE 0 has mapped, so that no page fault is timed.
    fn make_table(&self) -> SymArray<'job, u64> {
        let job = self.job;
        let table = job.heap().array_unzeroed::<u64>(1 << TABLE_BITS);
        let table = table.expect("512 MiB of symmetric memory");
        if self.me == 1 {
            table
                .chunks(PAGE / 8)
                .for_each(|page| page.write(&[0; PAGE / 8]));
        }
        job.barrier();
        if self.me == 0 {
            table
                .chunks(PAGE / 8)
                .for_each(|page| job.atomic_add(&page[0], 0, 1));
        }
        table
    }

    /// Each run takes new places, which no cache holds. PE 1 then undoes it, and must find zeros.
    pub fn random_atomics(&self, count: u64) -> bool {
        let (job, table) = (self.job, &self.table.get_or_init(|| self.make_table())[..]);
        let next = |state: u64| {
            state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1)
        };
        let seed = self
            .seed
            .replace((0..count).fold(self.seed.get(), |state, _| next(state)));
        let words = || {
            (0..count).scan(seed, |state, _| {
                *state = next(*state);
                Some(&table[(*state >> (64 - TABLE_BITS)) as usize])
            })
        };
        self.time_first(|| {
            words().for_each(|word| job.atomic_add(word, 1, 1));
            job.quiet();
        });
        self.me != 1 || {
            words().for_each(|word| word.set(word.get().wrapping_sub(1)));
            words().all(|word| word.get() == 0)
        }
    }

    /// Times only the way from each put to its waiter.
    pub fn late_flag(&self, count: u64) -> bool {
        let (job, me, flag, (sent, _)) = (self.job, self.me, self.word(0), self.prepare(0, 1));
        // An `Instant` cannot be sent to another process.
        let now = || UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let mut times = 0_u64;
        self.time(|| {
            for number in 1..count + 1 {
                if me == 0 {
                    let due = Instant::now() + Duration::from_millis(5);
                    while Instant::now() < due {}
                } else {
                    flag.wait_until(Cmp::Eq, number);
                }
                times = times.wrapping_add(now());
                job.store(flag, number, 1 - me);
                job.quiet();
                flag.wait_until(Cmp::Eq, number);
            }
            job.store(&sent[0], times, 1 - me);
        });
        let late = if me == 1 {
            times.wrapping_sub(sent[0].get())
        } else {
            0
        };
        self.elapsed.set(Duration::from_nanos(late));
        flag.get() == count && late.cast_signed() >= 0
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
