//! Random access (GUPS): every PE updates random words of a table that is spread over all of them.
//!
//! An update is an atomic exclusive or. So after one pass the table's words, combined, equal the
//! updates combined, and a second pass of the same updates clears it. The program checks both. Its
//! argument is the number of updates per PE.

use std::env;
use std::error::Error;

use oxshmem::{Job, Sym, op};

const WORDS_PER_PE: usize = 1 << 17;

fn next_random(state: &mut u64) -> u64 {
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    *state
}

/// Returns its updates, combined.
fn pass(job: &Job, table: &[Sym<u64>], updates: u64) -> u64 {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(job.pe() as u64 + 1);
    let (n_pes, mut all) = (job.n_pes(), 0);
    for _ in 0..updates {
        let value = next_random(&mut state);
        let pe = ((value >> 32) as usize * n_pes) >> 32;
        job.atomic_xor(&table[value as usize % WORDS_PER_PE], value, pe);
        all ^= value;
    }
    all
}

fn gups(job: &Job) -> Result<(), Box<dyn Error>> {
    let updates = env::args().nth(1).map_or(Ok(4_000_000), |it| it.parse())?;
    let mut table = job.array::<u64>(WORDS_PER_PE)?;

    let sent = pass(job, &table, updates);
    // It begins when every PE's updates are complete.
    let combined = job.with_slice(&mut table, |words| words.iter().fold(sent, |a, b| a ^ b));
    assert_eq!(job.world().reduce_one(op::Xor, combined), 0);
    pass(job, &table, updates);
    let bits = job.with_slice(&mut table, |words| words.iter().fold(0, |a, b| a | b));
    assert_eq!(job.world().reduce_one(op::Or, bits), 0);

    if job.pe() == 0 {
        println!(
            "{updates} updates twice on each of {} PEs: correct",
            job.n_pes()
        );
    }
    Ok(())
}

pub fn main() {
    oxshmem::run(gups);
}
