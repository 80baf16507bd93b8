//! A distributed bucket sort. Each PE ends with one range of the keys, in order.
//!
//! A PE groups its keys by owner, reserves room at each owner with a fetch-add, and puts them there.
//! Then it sorts what it got by counting. The program checks the order, and that the keys' number
//! and sum are what they were. Its argument is the number of keys per PE.

use std::env;
use std::error::Error;

use oxshmem::{Job, Sym, op};

const KEY_BITS: u32 = 16;

fn next_key(state: &mut u64) -> u32 {
    *state = state
        .wrapping_mul(6_364_136_223_846_793_005)
        .wrapping_add(1_442_695_040_888_963_407);
    (*state >> (64 - KEY_BITS)) as u32
}

fn owner(key: u32, n_pes: usize) -> usize {
    (key as usize * n_pes) >> KEY_BITS
}

fn distribute(job: &Job, inbox: &[Sym<u32>], received: &Sym<usize>, keys: &[u32]) {
    let n_pes = job.n_pes();
    let mut groups = Vec::from_iter((0..n_pes).map(|_| Vec::with_capacity(inbox.len() / n_pes)));
    for &key in keys {
        groups[owner(key, n_pes)].push(key);
    }
    job.scope(|scope| {
        for pe in (job.pe()..n_pes).chain(0..job.pe()) {
            let group = &groups[pe];
            let at = job.atomic_fetch_add(received, group.len(), pe);
            scope.put(&inbox[at..][..group.len()], group, pe);
        }
    });
}

fn counting_sort(mut keys: &mut [u32]) {
    let mut times = vec![0u32; 1 << KEY_BITS];
    keys.iter().for_each(|&key| times[key as usize] += 1);
    for (key, times) in (0..).zip(times) {
        let (equal, rest) = keys.split_at_mut(times as usize);
        equal.fill(key);
        keys = rest;
    }
}

fn sum(keys: &[u32]) -> i64 {
    keys.iter().map(|&key| i64::from(key)).sum()
}

fn sort(job: &Job) -> Result<(), Box<dyn Error>> {
    let count: usize = env::args().nth(1).map_or(Ok(4_000_000), |it| it.parse())?;
    let (me, n_pes) = (job.pe(), job.n_pes());
    let (mut inbox, received) = (job.array(count + count / 8 + 1024)?, job.cell(0)?);

    let mut state = me as u64;
    let keys = Vec::from_iter((0..count).map(|_| next_key(&mut state)));
    distribute(job, &inbox, &received, &keys);
    let sorted_sum = job.with_slice(&mut inbox, |inbox| {
        let own = &mut inbox[..received.get()];
        counting_sort(own);
        assert!(own.is_sorted() && own.iter().all(|&key| owner(key, n_pes) == me));
        sum(own)
    });

    let world = job.world();
    assert_eq!(world.reduce_one(op::Sum, received.get()), count * n_pes);
    assert_eq!(world.reduce_one(op::Sum, sum(&keys) - sorted_sum), 0);
    if me == 0 {
        println!("{count} keys on each of {n_pes} PEs: correct");
    }
    Ok(())
}

pub fn main() {
    oxshmem::run(sort);
}
