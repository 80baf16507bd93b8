//! Counts primes with a queue of tasks on each PE, from which the others steal.
//!
//! A task is a few numbers, and later ones take longer, so the PEs with the first finish early. A
//! queue is a counter: a fetch-add takes a task, whoever does it. The total is updated under a lock,
//! and checked against a sieve. The program's argument is the limit below which it counts.

use std::error::Error;
use std::{env, iter};

use oxshmem::Job;

const TASK: u32 = 16;

fn is_prime(number: u32) -> bool {
    let mut factors = (2..).take_while(|factor| factor * factor <= number);
    number >= 2 && factors.all(|factor| !number.is_multiple_of(factor))
}

fn sieve(limit: usize) -> usize {
    let (mut is_composite, mut primes) = (vec![false; limit], 0);
    for number in 2..limit {
        if !is_composite[number] {
            primes += 1;
            for multiple in (number * number..limit).step_by(number) {
                is_composite[multiple] = true;
            }
        }
    }
    primes
}

fn count_primes(job: &Job) -> Result<(), Box<dyn Error>> {
    let limit: u32 = env::args().nth(1).map_or(Ok(1_000_000), |it| it.parse())?;
    if limit > 1_000_000_000 {
        return Err("give a limit of at most 1000000000".into());
    }
    let (me, n_pes) = (job.pe(), job.n_pes());
    let (taken, total, mut lock) = (job.cell(0u32)?, job.cell(0)?, job.create_lock()?);
    let tasks_each = limit / TASK / n_pes as u32 + 1;

    let mut primes = 0;
    for pe in (me..n_pes).chain(0..me) {
        let tasks = iter::repeat_with(|| job.atomic_fetch_add(&taken, 1, pe));
        for task in tasks.take_while(|&task| task < tasks_each) {
            let first = (pe as u32 * tasks_each + task) * TASK;
            let numbers = first..limit.min(first + TASK);
            primes += numbers.filter(|&number| is_prime(number)).count();
        }
    }
    let held = lock.acquire();
    job.store(&total, job.load(&total, 0) + primes, 0);
    drop(held);
    job.barrier();

    if me == 0 {
        assert_eq!(total.get(), sieve(limit as usize));
        println!(
            "{} primes below {limit}, on {n_pes} PEs: correct",
            total.get()
        );
    }
    Ok(())
}

pub fn main() {
    oxshmem::run(count_primes);
}
