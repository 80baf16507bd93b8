//! What each PE does in the job of `--conform`.

use anyhow::{Result, ensure};
use oxshmem::{Job, op};

/// On both sides of the lengths at which transports change their ways.
const LENGTHS: [usize; 8] = [
    1,
    8,
    4097,
    65_537,
    (1 << 20) + 1,
    (2 << 20) + 3,
    (8 << 20) + 5,
    (32 << 20) + 7,
];
const ADDITIONS: usize = 500;

pub fn run(job: &Job) -> Result<()> {
    let (me, pes) = (job.pe(), job.n_pes());
    let (left, right) = ((me + pes - 1) % pes, (me + 1) % pes);
    for len in LENGTHS {
        let bytes_of =
            |pe: usize| Vec::from_iter((0..len).map(|at| ((at + 7 * pe + len) % 251 + 1) as u8));
        let compare = |what: &str, found: &[u8], from: usize| {
            let wrong = found.iter().zip(bytes_of(from)).position(|(a, b)| *a != b);
            wrong.map_or(Ok(()), |at| {
                Err(anyhow::anyhow!(
                    "byte {at} is wrong after a {what} of {len} bytes"
                ))
            })
        };
        let mut inbox = job.array::<u8>(len)?;
        job.put(&inbox, &bytes_of(me), right);
        job.barrier();
        job.with_slice(&mut inbox, |own| compare("put", own, left))?;
        let mut fetched = vec![0; len];
        job.get(&mut fetched[..], &inbox, right);
        compare("get", &fetched, me)?;

        let mut copy = job.array::<u8>(len)?;
        job.world().broadcast(&copy, &inbox, 0);
        job.with_slice(&mut copy, |own| compare("broadcast", own, pes - 1))?;
        job.free(copy);
        job.free(inbox);
    }
    let counter = job.cell(0usize)?;
    let tickets: usize = (0..ADDITIONS)
        .map(|_| job.atomic_fetch_add(&counter, 1, pes - 1))
        .sum();
    let (sum, all) = (job.world().reduce_one(op::Sum, tickets), pes * ADDITIONS);
    ensure!(
        sum == all * (all - 1) / 2,
        "the results of {all} atomic additions add up to {sum}"
    );
    Ok(())
}
