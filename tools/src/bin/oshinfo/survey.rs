//! Shows the findings of `--health`: this node's, or under a launcher those of every node.

use std::time::Instant;

use anyhow::{Result, ensure};
use oxshmem::{Job, op};

use crate::health::Finding;

const ROUND_TRIPS: u32 = 200;
const LONG_PUT: usize = 4 << 20;

pub fn run(findings: &[Finding]) -> Result<()> {
    let mut failures = findings.iter().filter(|it| it.has_failed()).count();
    let text = String::from_iter(findings.iter().map(|it| format!("  {it}\n")));
    if oxshmem_bootstrap::is_launched() {
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        // They may keep the job from starting.
        findings
            .iter()
            .filter(|it| it.has_failed())
            .for_each(|it| eprintln!("{host}: {it}"));
        oxshmem::run(|job| {
            compare(job, &host, &text)?;
            failures = job.world().reduce_one(op::Sum, failures) * usize::from(job.pe() == 0);
            Result::<()>::Ok(())
        });
    } else {
        print!("{text}");
    }
    ensure!(failures == 0, "checks that failed: {failures}");
    Ok(())
}

fn compare(job: &Job, host: &str, text: &str) -> Result<()> {
    let (hosts, texts) = (gather(job, host)?, gather(job, text)?);
    let links = gather(job, &time_link(job, &hosts)?)?;
    if job.pe() != 0 {
        return Ok(());
    }
    let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
    for (host, text) in hosts.iter().zip(&texts) {
        match groups.iter_mut().find(|group| group.0 == text) {
            Some((_, members)) if members.last() == Some(&&**host) => {}
            Some((_, members)) => members.push(host),
            None => groups.push((text, vec![host])),
        }
    }
    // The usual kind of node is shown whole, and the others as they differ from it.
    groups.sort_by_key(|group| std::cmp::Reverse(group.1.len()));
    for (index, (text, members)) in groups.iter().enumerate() {
        println!(
            "{}{}",
            members.join(", "),
            if index == 0 { ":" } else { ", unlike those:" }
        );
        let is_shown = |line: &&str| index == 0 || !groups[0].0.lines().any(|usual| usual == *line);
        text.lines()
            .filter(is_shown)
            .for_each(|line| println!("{line}"));
    }
    print!("{}", links.concat());
    Ok(())
}

/// A line about the link to the next PE, if that is on another host.
fn time_link(job: &Job, hosts: &[String]) -> Result<String> {
    let (me, next) = (job.pe(), (job.pe() + 1) % job.n_pes());
    let (inbox, source) = (job.array::<u8>(LONG_PUT)?, vec![1u8; LONG_PUT]);
    let mut line = String::new();
    // Neighbouring links take turns.
    for turn in 0..2 {
        if me % 2 == turn && hosts[me] != hosts[next] {
            let put = || (job.put(&inbox, &source, next), job.quiet());
            put();
            let start = Instant::now();
            (0..ROUND_TRIPS).for_each(|_| _ = job.load(&inbox[0], next));
            let (trip, start) = (start.elapsed() / ROUND_TRIPS, Instant::now());
            put();
            let rate = LONG_PUT as f64 / start.elapsed().as_secs_f64() / 1e6;
            line = format!(
                "{} to {}: a round trip takes {trip:.1?}, and a put moves {rate:.0} MB/s\n",
                hosts[me], hosts[next]
            );
        }
        job.barrier();
    }
    job.free(inbox);
    Ok(line)
}

/// Every PE's text.
fn gather(job: &Job, own: &str) -> Result<Vec<String>> {
    let own = [own.as_bytes(), b"\0"].concat();
    let [most, all] = [
        job.world().reduce_one(op::Max, own.len()),
        job.world().reduce_one(op::Sum, own.len()),
    ];
    let (mut source, mut dest) = (job.array::<u8>(most)?, job.array::<u8>(all)?);
    job.with_slice(&mut source, |bytes| {
        bytes[..own.len()].copy_from_slice(&own)
    });
    job.world().collect(&dest, &source[..own.len()])?;
    let texts = job.with_slice(&mut dest, |bytes| {
        Vec::from_iter(
            String::from_utf8_lossy(bytes)
                .split_terminator('\0')
                .map(String::from),
        )
    });
    job.free(dest);
    job.free(source);
    Ok(texts)
}
