//! Two threads of PE 0, one on each CPU, put to PE 1 through contexts of their own.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use oxshmem::{Cmp, Context, Sym};

use crate::kernel::{Bench, pin_thread};

fn work(context: Context, word: &Sym<u64>, count: u64, arrivals: &AtomicUsize) -> Duration {
    // A new context may connect on first use.
    context.store(word, 0, 1);
    context.quiet();
    arrivals.fetch_add(1, SeqCst);
    while arrivals.load(SeqCst) < 2 {
        thread::yield_now();
    }
    let started = Instant::now();
    for value in 1..count + 1 {
        context.store(word, value, 1);
        context.quiet();
    }
    started.elapsed()
}

impl Bench<'_> {
    pub fn threaded_puts(&self, count: u64) -> bool {
        let (job, is_done, cpus) = (self.job, self.word(0), &self.cpus);
        let words = [0, 1].map(|set| &self.prepare(set, 1).0[0]);
        let slower = self.time(|| {
            if self.me != 0 {
                // Spinning would take the second thread's CPU.
                while !is_done.test(Cmp::Eq, 1) {
                    thread::sleep(Duration::from_millis(1));
                }
                return Duration::ZERO;
            }
            let arrivals = &AtomicUsize::new(0);
            let [first, second] =
                [(); 2].map(|()| job.world().create_context().expect("a context"));
            let slower = thread::scope(|threads| {
                let other = threads.spawn(|| {
                    pin_thread(cpus, 1);
                    work(second, words[1], count, arrivals)
                });
                work(first, words[0], count, arrivals).max(other.join().expect("its time"))
            });
            job.store(is_done, 1, 1);
            slower
        });
        self.elapsed.set(slower);
        self.me != 1 || words.iter().all(|word| word.get() == count)
    }
}
