//! `oshrun`: starts an OpenSHMEM job.

mod binding;
mod cli;
mod environment;
mod handover;
mod hosts;
mod job;
mod lines;
mod link;
mod local;
mod mpi;
mod output;
mod pe;
mod signals;
mod spawn;

use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use rustix::event::{PollFd, Timespec};

use crate::binding::Topology;
use crate::cli::Options;
use crate::hosts::{Host, Hosts};
use crate::mpi::Mpi;

/// How a job ended.
struct Verdict {
    status: i32,
    message: Option<String>,
}

impl Verdict {
    fn silent(status: i32) -> Self {
        Self {
            status,
            message: None,
        }
    }

    fn failure(status: i32, message: String) -> Self {
        Self {
            status,
            message: Some(format!("oshrun: {message}")),
        }
    }
}

fn main() {
    let verdict = run(&Options::from_command_line())
        .unwrap_or_else(|error| Verdict::failure(1, format!("{error:#}")));
    if let Some(message) = &verdict.message {
        say(message);
    }
    std::process::exit(verdict.status);
}

fn run(options: &Options) -> Result<Verdict> {
    let starts_another =
        |pair: &[OsString]| pair[0] == ":" && (pair[1] == "-n" || pair[1] == "-np");
    ensure!(
        !options.command.windows(2).any(starts_another),
        "several programs in one job (`: -n`) are not supported; use a script that chooses by OXSHMEM_PE"
    );
    let environment = environment::for_pes(options)?;
    let hosts = match &options.hostfile {
        Some(file) => Hosts::from_file(file)?,
        None => Hosts::from_lists(&options.host)?,
    };
    let pes = options.pes.map(|pes| pes.get() as usize).or(hosts.slots());
    let hosts = hosts.place(pes.unwrap_or(0));
    let mpi = Mpi::of(&options.command);
    if !hosts.iter().all(Host::is_this_machine) {
        match handover::run(options, &hosts, &environment, mpi.as_ref())? {}
    }
    if let Some(mpi) = &mpi {
        let slots = pes.unwrap_or_else(|| Topology::read().cores().len());
        if slots > 1 {
            let name = "localhost".into();
            match handover::run(options, &[Host { name, slots }], &environment, Some(mpi))? {}
        }
    }
    binding::ensure_possible(options.bind_to)?;
    local::run(options, pes, &environment)
}

/// Writes a line to standard error in one piece, and carries on if that is closed.
fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Waits for an event or the deadline, and returns which descriptors are ready.
fn poll_until(watched: &mut [PollFd], deadline: Option<Instant>) -> io::Result<Vec<bool>> {
    rustix::io::retry_on_intr(|| {
        let left = deadline.map(|time| time.saturating_duration_since(Instant::now()));
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        rustix::event::poll(watched, left.as_ref())
    })?;
    Ok(watched.iter().map(|fd| !fd.revents().is_empty()).collect())
}
