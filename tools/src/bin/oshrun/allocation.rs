//! The hosts and slots that a batch system has given the job.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use oxshmem_bootstrap::wire::LINK_VARIABLE;
use serde_json::Value;

use crate::hosts::Hosts;

/// No list of hosts or numbers is longer.
const MOST: usize = 1 << 20;
/// As in the DNS.
const LONGEST_NAME: usize = 255;

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether this is a batch script or a shell in a Slurm allocation.
pub fn is_slurms() -> bool {
    variable("SLURM_JOB_NODELIST").is_some()
}

/// A process that a launcher has started is one of many, and the allocation is not its to fill.
fn is_a_task() -> bool {
    // Slurm numbers the batch script and `salloc`'s shell from the top.
    let step = variable("SLURM_STEP_ID").and_then(|it| it.parse::<i32>().ok());
    let others = [LINK_VARIABLE, "PMI_RANK", "PMIX_RANK", "FLUX_TASK_RANK"];
    variable("SLURM_PTY_PORT").is_none()
        && (step.is_some_and(|step| step >= 0)
            || others.into_iter().any(|name| variable(name).is_some()))
}

pub fn find() -> Result<Option<Hosts>> {
    type Reader = fn(&str) -> Result<Hosts>;
    // Flux comes first, since it is started inside the others' allocations.
    let systems: [(_, Reader); 5] = [
        ("FLUX_URI", |_| flux()),
        ("SLURM_JOB_NODELIST", slurm),
        ("PBS_NODEFILE", |file| Hosts::from_file(Path::new(file))),
        ("LSB_MCPU_HOSTS", lsf),
        ("PE_HOSTFILE", grid_engine),
    ];
    let found = systems
        .into_iter()
        .find_map(|(name, read)| Some((name, read, variable(name)?)));
    let read = |(name, read, value): (_, Reader, String)| {
        read(&value).with_context(|| format!("cannot read the allocation that {name} stands for"))
    };
    found.filter(|_| !is_a_task()).map(read).transpose()
}

fn count(text: &str) -> Result<usize> {
    let count = text.parse().ok().filter(|&count| count <= MOST);
    count.with_context(|| format!("{text:?} is not a count"))
}

/// The tasks are written as `4(x2),1`.
fn slurm(nodes: &str) -> Result<Hosts> {
    let tasks = variable("SLURM_TASKS_PER_NODE").context("SLURM_TASKS_PER_NODE is not set")?;
    let mut slots = Vec::new();
    for run in tasks.split(',') {
        let (each, times) = run
            .trim_end_matches(')')
            .split_once("(x")
            .unwrap_or((run, "1"));
        slots.extend(std::iter::repeat_n(count(each)?, count(times)?));
        ensure!(
            slots.len() <= MOST,
            "SLURM_TASKS_PER_NODE has too many hosts"
        );
    }
    let names = expand(nodes)?;
    ensure!(
        names.len() == slots.len(),
        "SLURM_TASKS_PER_NODE={tasks} is not for {} hosts",
        names.len()
    );
    Hosts::from_pairs(names.iter().map(String::as_str).zip(slots).map(Ok))
}

fn lsf(list: &str) -> Result<Hosts> {
    let words = Vec::from_iter(list.split_whitespace());
    Hosts::from_pairs(
        words
            .chunks(2)
            .map(|pair| Ok((pair[0], count(pair.get(1).unwrap_or(&""))?))),
    )
}

/// A line has a host, its slots, a queue and a binding.
fn grid_engine(file: &str) -> Result<Hosts> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {file}"))?;
    let lines = text.lines().zip(1..).filter_map(|(line, number)| {
        let mut words = line.split_whitespace();
        let (name, slots) = (words.next()?, count(words.next().unwrap_or_default()));
        Some(
            slots
                .map(|slots| (name, slots))
                .with_context(|| format!("{file}: line {number}")),
        )
    });
    Hosts::from_pairs(lines)
}

/// Flux describes its resources as its RFC 20 says: a list of hosts, and the cores of sets of ranks.
fn flux() -> Result<Hosts> {
    let output = Command::new("flux")
        .args(["resource", "R"])
        .output()
        .context("cannot run flux")?;
    ensure!(
        output.status.success(),
        "`flux resource R` failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let resources: Value = serde_json::from_slice(&output.stdout)?;
    let list = |name| {
        resources["execution"][name]
            .as_array()
            .into_iter()
            .flatten()
    };
    let numbers = |set: &Value| numbers(set.as_str().unwrap_or_default().trim_matches(['[', ']']));
    let mut ranks = Vec::new();
    for entry in list("R_lite") {
        let cores = numbers(&entry["children"]["core"])?.len();
        ranks.extend(
            numbers(&entry["rank"])?
                .into_iter()
                .map(|(rank, _)| (rank, cores)),
        );
    }
    ranks.sort();
    let names = expand(&Vec::from_iter(list("nodelist").filter_map(Value::as_str)).join(","))?;
    ensure!(
        names.len() == ranks.len(),
        "it has {} hosts for {} ranks",
        names.len(),
        ranks.len()
    );
    Hosts::from_pairs(
        names
            .iter()
            .zip(ranks)
            .map(|(name, (_, cores))| Ok((name.as_str(), cores))),
    )
}

/// Each number of a set such as `1-3,07`, with its width.
fn numbers(set: &str) -> Result<Vec<(u64, usize)>> {
    let mut all = Vec::new();
    for range in set.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (Ok(from), Ok(to)) = (first.parse::<u64>(), last.parse::<u64>()) else {
            bail!("{range:?} is not a number or a range");
        };
        ensure!(
            from <= to && to - from < (MOST - all.len()) as u64,
            "{range:?} is reversed or too long"
        );
        all.extend((from..=to).map(|number| (number, first.len())));
    }
    Ok(all)
}

/// The names of a list such as `a[01-03,7],b[1-2]c[1-2]`.
fn expand(list: &str) -> Result<Vec<String>> {
    // Before a name is made a million times.
    let check_name = |len| match len {
        ..=LONGEST_NAME => Ok(()),
        _ => bail!("a host's name is longer than {LONGEST_NAME} bytes"),
    };
    let (mut names, mut started, mut rest) = (Vec::new(), vec![String::new()], list);
    loop {
        let end = rest.find(['[', ',']).unwrap_or(rest.len());
        check_name(started[0].len() + end)?;
        started.iter_mut().for_each(|name| *name += &rest[..end]);
        let Some(inside) = rest[end..].strip_prefix('[') else {
            names.append(&mut started);
            match rest[end..].strip_prefix(',') {
                Some(more) => (started, rest) = (vec![String::new()], more),
                None => return Ok(names),
            }
            continue;
        };
        let (set, more) = inside
            .split_once(']')
            .with_context(|| format!("{list:?} lacks a ]"))?;
        let set = numbers(set)?;
        ensure!(
            names.len() + started.len() * set.len() <= MOST,
            "{list:?} has too many hosts"
        );
        check_name(started[0].len() + set.iter().map(|it| it.1).max().unwrap_or(0))?;
        let each = |name: &String| {
            Vec::from_iter(set.iter().map(|&(n, width)| format!("{name}{n:0width$}")))
        };
        (started, rest) = (started.iter().flat_map(each).collect(), more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_expand_as_scontrol_expands_them() {
        let names = expand("a[08-10,7],b,r[1-2]n[1-2].x").unwrap().join(" ");
        assert_eq!(names, "a08 a09 a10 a7 b r1n1.x r1n2.x r2n1.x r2n2.x");
        for wrong in [
            "a[1",
            "a[2-1]",
            "a[x]",
            "a[0-99999999999]",
            "a[1-2000]b[1-2000]",
            &format!("a[1-9]{}", "b".repeat(255)),
            &format!("a[{}-9]", "0".repeat(255)),
        ] {
            assert!(expand(wrong).is_err(), "{wrong}");
        }
    }
}
