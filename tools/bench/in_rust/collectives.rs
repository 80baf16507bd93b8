//! Collectives, back to back. `kernels/collectives.h` says why they need no barrier between them.

use oxshmem::op;

use crate::kernel::{Bench, holds_pattern, pattern};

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
        let (world, me) = (self.job.world(), self.me);
        let sets = [0, 1].map(|set| self.prepare(set, words));
        let is_right = self.time(|| {
            (1..count + 1).fold(true, |is_right, number| {
                let root = number as usize % 2;
                let (dest, source) = sets[root];
                if me == root {
                    source[0].set(number);
                }
                world.broadcast(dest, source, root);
                is_right & (me == root || dest[0].get() == number)
            })
        });
        let root = count as usize % 2;
        is_right && holds_pattern(&sets[root].0[1..], root, 1)
    }

    pub fn sum_reduce(&self, words: usize, count: u64) -> bool {
        let (world, me) = (self.job.world(), self.me as u64);
        let sets = [0, 1].map(|set| self.prepare(set, words));
        let is_right = self.time(|| {
            (1..count + 1).fold(true, |is_right, number| {
                let (dest, source) = sets[number as usize % 2];
                source[0].set(number + me);
                world.reduce(op::Sum, dest, source);
                is_right & (dest[0].get() == 2 * number + 1)
            })
        });
        let dest = sets[count as usize % 2].0;
        is_right && (1..words).all(|at| dest[at].get() == pattern(0, at) + pattern(1, at))
    }

    /// An alltoall if each PE is sent a block of its own, and otherwise an fcollect.
    pub fn exchange_blocks(&self, words: usize, count: u64, has_own_blocks: bool) -> bool {
        let (world, me) = (self.job.world(), self.me);
        let sets = [0, 1].map(|set| self.prepare(set, 2 * words));
        let is_right = self.time(|| {
            (1..count + 1).fold(true, |is_right, number| {
                let (dest, source) = sets[number as usize % 2];
                source[0].set(number + me as u64);
                source[words].set(number + me as u64);
                match has_own_blocks {
                    true => world.alltoall(dest, source),
                    false => world.fcollect(dest, &source[..words]),
                }
                is_right & (dest[0].get() == number) & (dest[words].get() == number + 1)
            })
        });
        let first = if has_own_blocks { me * words } else { 0 };
        let mut blocks = sets[count as usize % 2].0.chunks(words).enumerate();
        is_right && blocks.all(|(pe, block)| holds_pattern(&block[1..], pe, first + 1))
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
