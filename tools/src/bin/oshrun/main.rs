//! `oshrun`: starts an OpenSHMEM job.

mod activities;
mod allocation;
mod binding;
mod cli;
mod debugger;
mod environment;
mod handover;
mod hosts;
mod job;
mod labels;
#[path = "../../launchers.rs"]
mod launchers;
mod lines;
mod link;
mod local;
mod mapping;
mod mpi;
mod output;
mod pe;
mod placement;
mod program;
#[path = "../../ranges.rs"]
mod ranges;
mod remote;
mod reorderings;
mod signals;
mod spawn;

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use oxshmem_framework::Launch;
use rustix::event::{PollFd, Timespec};

use crate::cli::Options;
use crate::mpi::Mpi;
use crate::placement::Placement;
use crate::program::Program;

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
    let outcome = match std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == remote::FLAG)
    {
        true => remote::become_pe(),
        false => run(Options::from_command_line()),
    };
    let verdict = outcome.unwrap_or_else(|error| Verdict::failure(1, format!("{error:#}")));
    if let Some(message) = &verdict.message {
        say(message);
    }
    std::process::exit(verdict.status);
}

fn run(mut options: Options) -> Result<Verdict> {
    let launch = environment::launch(&options)?;
    // The PEs report a broken file, and a program that is none of ours can do without.
    let settings = launch.settings().or_else(|_| {
        let without_files = Launch {
            skips_standard_files: true,
            tune: Vec::new(),
            ..launch.clone()
        };
        without_files.settings()
    })?;
    options.complete(&settings)?;
    let options = &options;
    let (environment, placement) = (
        environment::of_job(options, &launch)?,
        Placement::of(options)?,
    );
    let programs = Program::all(options, &placement.sizes)?;
    let mpi = programs
        .iter()
        .find_map(|program| Mpi::of(&program.command));
    if placement.is_local() && (mpi.is_none() || placement.of_pe.len() == 1) {
        return local::run(options, &programs, &environment);
    }
    ensure!(
        options.gdb.is_none(),
        "--gdb is for a job on one node that does not use MPI; attach with `gdb -p` on the PE's host"
    );
    match handover::run(options, &placement, programs, &environment, mpi.as_ref())? {}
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
