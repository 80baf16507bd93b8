//! What the kernels share. Each mirrors the C kernel of its name, and returns whether this PE then
//! sees the right result.

use std::cell::{Cell, OnceCell, RefCell};
use std::time::{Duration, Instant};
use std::{env, slice};

use oxshmem::{Job, Local, Lock, Result, Sym, SymArray};
use rustix::thread::{CpuSet, sched_setaffinity};

pub const PAGE: usize = 4096;
const MOST_PES: usize = 4096;
const LARGEST_PAYLOAD: usize = 1 << 20;
const LARGEST_BUFFER: usize = 16 * LARGEST_PAYLOAD;

pub struct Bench<'job> {
    pub job: &'job Job,
    pub me: usize,
    pub cpus: Vec<usize>,
    reads_results: bool,
    pub sources: [SymArray<'job, u64>; 2],
    pub dests: [SymArray<'job, u64>; 2],
    page: SymArray<'job, u64>,
    pub lock: RefCell<Lock<'job>>,
    /// For random atomics, made on first use, and where their sequence has got to.
    pub table: OnceCell<SymArray<'job, u64>>,
    pub seed: Cell<u64>,
    pub elapsed: Cell<Duration>,
}

impl<'job> Bench<'job> {
    pub fn new(job: &'job Job, cpus: Vec<usize>) -> Result<Self> {
        pin_thread(&cpus, job.pe());
        let words = (job.n_pes() * LARGEST_PAYLOAD).min(LARGEST_BUFFER) / 8;
        let allocate = |words| job.heap().array_aligned(words, PAGE);
        let buffers = || Result::Ok([allocate(words)?, allocate(words)?]);
        Ok(Self {
            job,
            me: job.pe(),
            cpus,
            reads_results: env::var_os("OSHBENCH_READ").is_some(),
            sources: buffers()?,
            dests: buffers()?,
            page: allocate(PAGE / 8)?,
            lock: RefCell::new(job.create_lock()?),
            table: OnceCell::new(),
            seed: Cell::new(0),
            elapsed: Cell::default(),
        })
    }

    /// A word on a page of its own, holding `value`.
    pub fn word(&self, value: u64) -> &Sym<u64> {
        self.page[0].set(value);
        &self.page[0]
    }

    /// Times `work` between two barriers.
    #[inline(always)]
    pub fn time<R>(&self, work: impl FnOnce() -> R) -> R {
        self.job.barrier();
        let started = Instant::now();
        let result = work();
        self.elapsed.set(started.elapsed());
        self.job.barrier();
        result
    }

    /// The same, with work for PE 0 alone.
    #[inline(always)]
    pub fn time_first<R: Default>(&self, work: impl FnOnce() -> R) -> R {
        self.time(|| if self.me == 0 { work() } else { R::default() })
    }

    /// The start of a destination, cleared, and of its source, filled with this PE's pattern.
    pub fn prepare(&self, set: usize, words: usize) -> (&[Sym<u64>], &[Sym<u64>]) {
        let (dest, source) = (&self.dests[set][..words], &self.sources[set][..words]);
        self.fill(source, 0);
        dest.write(&vec![0; words]);
        (dest, source)
    }

    /// The part of a collective's result that is checked after each call.
    #[inline(always)]
    pub fn checked<'a>(&self, block: &'a [Sym<u64>]) -> &'a [Sym<u64>] {
        if self.reads_results {
            block
        } else {
            &block[..1]
        }
    }

    /// Writes this PE's pattern from place `first` on, with plain stores as the C kernels do.
    #[inline]
    pub fn fill(&self, source: &[Sym<u64>], first: usize) {
        let start = source.as_ptr().cast_mut().cast::<u64>();
        // SAFETY: a `Sym` is a cell, here in host memory, and no PE uses a source between calls.
        let words = unsafe { slice::from_raw_parts_mut(start, source.len()) };
        for (index, word) in words.iter_mut().enumerate() {
            *word = pattern(self.me, first + index);
        }
    }
}

/// Places go round the CPUs.
pub fn pin_thread(cpus: &[usize], place: usize) {
    let mut set = CpuSet::new();
    set.set(cpus[place % cpus.len()]);
    sched_setaffinity(None, &set).expect("a CPU that oshbench may use");
}

/// Never zero, and different for each PE and place.
pub fn pattern(pe: usize, index: usize) -> u64 {
    (MOST_PES * index + pe + 1) as u64
}

/// Whether each word is what `expected` gives for its index, by plain loads as in the C kernels.
#[inline]
pub fn holds(words: &[Sym<u64>], expected: impl Fn(usize) -> u64) -> bool {
    // SAFETY: a `Sym` is a cell, here in host memory, and no PE writes a result while it is checked.
    let words = unsafe { slice::from_raw_parts(words.as_ptr().cast::<u64>(), words.len()) };
    let differ = |so_far, (index, word)| so_far | (word ^ expected(index));
    words.iter().copied().enumerate().fold(0, differ) == 0
}

/// Whether `words` holds `pe`'s pattern from place `first` on.
#[inline]
pub fn holds_pattern(words: &[Sym<u64>], pe: usize, first: usize) -> bool {
    holds(words, |index| pattern(pe, first + index))
}
