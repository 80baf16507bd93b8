//! Collectives, back to back. `kernels/collectives.h` says why they need no barrier between them.

use oxshmem::{Local, op};

use crate::kernel::{Bench, PAGE, holds, holds_pattern, pattern};

#[derive(Clone, Copy, PartialEq)]
pub enum Exchange {
    Fcollect,
    /// Odd PEs give a word more.
    Collect,
    Alltoall,
}

impl Bench<'_> {
    pub fn barrier(&self, count: u64) -> bool {
        let (job, word) = (self.job, self.word(0));
        self.time(|| {
            (1..count).for_each(|_| job.barrier());
            job.store(word, count, (self.me + 1) % job.n_pes());
            job.barrier();
            word.get() == count
        })
    }

    pub fn broadcast(&self, words: usize, count: u64) -> bool {
        let (world, me, pes, count) = (self.job.world(), self.me, self.job.n_pes(), count as usize);
        let (source, zeros) = (&self.sources[0][..words], vec![0; words]);
        let slots = self.dests[0].chunks_exact(words.max(PAGE / 8)).take(pes);
        let slots = Vec::from_iter(slots.map(|slot| &slot[..words]));
        slots.iter().take(count).for_each(|slot| slot.write(&zeros));
        let is_right = self.time(|| {
            let calls = (1..count + 1).zip((0..pes).cycle());
            let calls = calls.zip(slots.iter().enumerate().cycle());
            calls.fold(true, |is_right, ((number, root), (slot, dest))| {
                if slots.len() < pes && slot == 0 && number > 1 {
                    self.job.barrier();
                }
                if me == root {
                    self.fill(source, number);
                }
                world.broadcast(dest, source, root);
                is_right & (me == root || holds_pattern(self.checked(dest), root, number))
            })
        });
        is_right && holds_pattern(slots[(count - 1) % slots.len()], (count - 1) % pes, count)
    }

    pub fn sum_reduce(&self, words: usize, count: u64) -> bool {
        let (world, pes, count) = (self.job.world(), self.job.n_pes() as u64, count as usize);
        let sum = |index| pes * pattern(0, index) + pes * (pes - 1) / 2;
        let sets = [0, 1].map(|set| self.prepare(set, words));
        let is_right = self.time(|| {
            (1..count + 1).fold(true, |is_right, number| {
                let (dest, source) = sets[number % 2];
                self.fill(source, number);
                world.reduce(op::Sum, dest, source);
                is_right & holds(self.checked(dest), |at| sum(number + at))
            })
        });
        let dest = sets[count % 2].0;
        is_right && holds(dest, |at| sum(count + at))
    }

    /// `None` if the blocks do not fit.
    pub fn exchange_blocks(&self, kind: Exchange, words: usize, count: u64) -> Option<bool> {
        let (world, me, pes, count) = (self.job.world(), self.me, self.job.n_pes(), count as usize);
        let start = |pe: usize| pe * words + if kind == Exchange::Collect { pe / 2 } else { 0 };
        let (first, given) = match kind {
            Exchange::Alltoall => (start(me), start(pes)),
            _ => (0, start(me + 1) - start(me)),
        };
        if start(pes) > self.dests[0].len() {
            return None;
        }
        let sets = [0, 1].map(|set| self.prepare(set, start(pes)));
        let is_right = self.time(|| {
            (1..count + 1).fold(true, |mut is_right, number| {
                let (dest, source) = (sets[number % 2].0, &sets[number % 2].1[..given]);
                self.fill(source, number);
                match kind {
                    Exchange::Fcollect => world.fcollect(dest, source),
                    Exchange::Collect => is_right &= world.collect(dest, source).is_ok(),
                    Exchange::Alltoall => world.alltoall(dest, source),
                }
                let block = |pe| self.checked(&dest[start(pe)..start(pe + 1)]);
                is_right & (0..pes).all(|pe| holds_pattern(block(pe), pe, first + number))
            })
        });
        let block = |pe| &sets[count % 2].0[start(pe)..start(pe + 1)];
        Some(is_right && (0..pes).all(|pe| holds_pattern(block(pe), pe, first + count)))
    }

    pub fn malloc_free(&self, words: usize, count: u64) -> bool {
        let heap = self.job.heap();
        let cycle = |_| {
            heap.array_unzeroed::<u64>(words)
                .map(|block| heap.free(block))
        };
        self.time(|| (0..count).try_for_each(cycle).is_ok())
    }
}
