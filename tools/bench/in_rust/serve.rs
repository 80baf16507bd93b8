//! A PE's side of the talk with `oshbench`, as `kernels/kernels.c` describes it.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Result, bail};
use oxshmem::Job;

use crate::collectives::Exchange;
use crate::kernel::Bench;

pub fn serve(job: &Job) -> Result<()> {
    let [_, _, socket, cpus, _, limit] = &Vec::from_iter(env::args())[..] else {
        bail!("expected PES SOCKET CPU,... LEVEL LIMIT_SECONDS");
    };
    let cpus = cpus.split(',').map(str::parse).collect::<Result<_, _>>()?;
    let bench = Bench::new(job, cpus)?;
    let mut driver = &UnixStream::connect(socket)?;
    for request in BufReader::new(driver).lines() {
        let request = request?;
        let [name, bytes, count] = Vec::from_iter(request.split(' '))[..] else {
            bail!("expected KERNEL BYTES COUNT, not {request}");
        };
        let (words, count) = (bytes.parse::<usize>()? / 8, count.parse::<u64>()?);
        alarm(limit.parse()?);
        let warm_up = count / 8 + count.min(job.n_pes() as u64);
        let answer = match [warm_up, count].map(|count| run(&bench, name, words, count)) {
            [Some(true), Some(true)] => format!("{}\n", bench.elapsed.get().as_nanos()),
            [_, None] => "absent\n".into(),
            _ => "wrong\n".into(),
        };
        alarm(0);
        driver.write_all(answer.as_bytes())?;
    }
    alarm(limit.parse()?);
    Ok(())
}

/// It ends a PE that hangs, even if `oshbench` is no longer there to do it.
fn alarm(seconds: u32) {
    // SAFETY: it has no preconditions.
    unsafe { libc::alarm(seconds) };
}

/// `None` for what Rust does not have, symmetric statics and active sets, or what does not fit.
fn run(bench: &Bench, name: &str, words: usize, count: u64) -> Option<bool> {
    Some(match name {
        "p.heap" => bench.put_word(count),
        "g.heap" => bench.get_word(count),
        "fetch_add.heap" => bench.fetch_add(count),
        "compare_swap" => bench.compare_swap(count),
        "put" => bench.put_block(words, count, true),
        "put_stream" => bench.put_block(words, count, false),
        "get" => bench.get_block(words, count),
        "message_rate" => bench.message_rate(count),
        "iput" => bench.put_strided(words, count),
        "fetch_poll" => bench.fetch_poll(count),
        "random_atomics" => bench.random_atomics(count),
        "late_flag" => bench.late_flag(count),
        "ping_pong" => bench.ping_pong(count),
        "lock.alone" => bench.locked_increment(1, count),
        "lock.hand_off" => bench.locked_increment(2, count),
        "threads" => bench.threaded_puts(count),
        "barrier" => bench.barrier(count),
        "broadcast" => bench.broadcast(words, count),
        "reduce" => bench.sum_reduce(words, count),
        "fcollect" => bench.exchange_blocks(Exchange::Fcollect, words, count)?,
        "collect" => bench.exchange_blocks(Exchange::Collect, words, count)?,
        "alltoall" => bench.exchange_blocks(Exchange::Alltoall, words, count)?,
        "malloc_free" => bench.malloc_free(words, count),
        _ => return None,
    })
}
