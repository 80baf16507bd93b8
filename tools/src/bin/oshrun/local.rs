//! Runs a job on this node, from the first process to the last byte of output.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result};
use libc::{SIGCHLD, SIGTSTP, SIGURG};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, WaitOptions};

use crate::binding::Topology;
use crate::cli::Options;
use crate::debugger::{Foreground, GDB};
use crate::job::Job;
use crate::output::{Output, Streams};
use crate::program::Program;
use crate::signals::{self, FATAL, Signals};
use crate::spawn::Spawner;
use crate::{Verdict, pe, poll_until, say};

/// How long a process that outlives its PE, such as a filter, may keep the PE's output open.
const LINGER: Duration = Duration::from_secs(1);

pub fn run(
    options: &Options,
    programs: &[Program],
    environment: &[(OsString, OsString)],
) -> Result<Verdict> {
    let (binding, pes) = (options.binding(), programs.iter().map(|it| it.pes).sum());
    programs.iter().try_for_each(Program::check_directory)?;
    options
        .gdb
        .map(|pe| Program::of(programs, pe).context("--gdb"))
        .transpose()?;
    let signals = Signals::catch()?;
    let foreground = options.gdb.and_then(|_| Foreground::prepare());
    let spawner = Spawner::new(
        environment,
        pes,
        options.gdb,
        foreground.is_some(),
        &signals,
    )?;
    let topology = Topology::read(binding, pes)?;
    let places = (0..pes).map(|pe| topology.cpus_of(binding, pe, (pe, pes)));

    let (mut job, labels) = (Job::new(options.timeout), options.labels());
    let mut streams = Streams::new(&labels, pes);
    for (rank, cpus) in places.collect::<Result<Vec<_>>>()?.into_iter().enumerate() {
        let program = Program::of(programs, rank)?;
        match spawner.spawn(program, rank, cpus, streams.add(rank)?) {
            Ok((process, link)) => job.add(process, link),
            Err(error) if options.gdb == Some(rank) => {
                return Ok(cannot_start(&GDB[0].into(), rank, &error));
            }
            Err(error) => return Ok(cannot_start(&program.command[0], rank, &error)),
        }
    }
    let output = streams.start_copying()?;
    let mut interrupted = supervise(&mut job, &signals)?;
    drop(foreground);

    let kill_time = job.kill_time();
    let leftovers_end = kill_time.unwrap_or_else(|| Instant::now() + LINGER);
    let wait = await_output(&output, &signals, Some(leftovers_end))?;
    interrupted |= wait == Wait::Interrupted;
    if wait != Wait::Done && kill_time.is_none() {
        report_leftovers(&mut job, &output);
    }
    let traces = std::mem::take(&mut job.traces);
    let verdict = job.into_verdict();
    output.wind_up();
    // A slow reader is waited for, unless the user has asked for an end.
    let patience = interrupted.then(|| Instant::now() + LINGER);
    if await_output(&output, &signals, patience)? != Wait::Done {
        let status = if verdict.status == 0 {
            1
        } else {
            verdict.status
        };
        // Standard error may well be what is blocked.
        return Ok(Verdict::silent(status));
    }
    if output.join()? && (verdict.message.is_some() || !traces.is_empty()) {
        say("");
    }
    for file in traces {
        // A large trace takes a while, and Ctrl-C may stop that.
        signals::set_mask(&signals.inherited_mask);
        merge_trace(&file);
    }
    Ok(verdict)
}

fn report_leftovers(job: &mut Job, output: &Output) {
    let ranks = output.still_open();
    if !ranks.is_empty() {
        job.report(format!(
            "oshrun: a process that {} left behind, such as a filter, was cut short {LINGER:?} \
             after the job's end; have the PE wait for it",
            pe::names(&ranks)
        ));
    }
}

/// The job's status stands whatever happens here.
fn merge_trace(file: &OsStr) {
    let tool = env::current_exe()
        .unwrap_or_default()
        .with_file_name("oshtrace");
    if let Err(error) = Command::new(&tool).arg("--clean").arg(file).status() {
        let (tool, file) = (tool.display(), file.display());
        say(&format!(
            "oshrun: warning: cannot run {tool} on {file}: {error}"
        ));
    }
}

/// Serves the PEs until all have exited, and returns whether a signal ended the job.
fn supervise(job: &mut Job, signals: &Signals) -> io::Result<bool> {
    let mut interrupted = false;
    while job.is_running() {
        let (ranks, mut watched): (Vec<_>, Vec<_>) = job.links().unzip();
        watched.push(PollFd::new(signals, PollFlags::IN));
        let mut ready = poll_until(&mut watched, job.deadline())?;
        // Deaths come first: what other PEs say at the same time is likely to follow from them.
        let signalled = ready.pop() == Some(true);
        while signalled && let Some((signal, sender)) = signals.next() {
            match signal {
                SIGCHLD => reap(job, sender),
                SIGURG => job.ask_where(),
                _ if FATAL.contains(&signal) => {
                    interrupted = true;
                    job.interrupt(signal);
                }
                _ => job.signal(signal),
            }
            if signal == SIGTSTP {
                rustix::process::kill_process(rustix::process::getpid(), Signal::STOP)?;
            }
        }
        for (rank, _) in ranks.into_iter().zip(ready).filter(|(_, ready)| *ready) {
            job.serve(rank);
        }
        job.keep_time();
    }
    Ok(interrupted)
}

/// One SIGCHLD may stand for many exits. It names the first, which is the one to blame.
fn reap(job: &mut Job, first: i32) {
    let first = rustix::process::waitpid(Pid::from_raw(first), WaitOptions::NOHANG);
    let others = std::iter::from_fn(|| rustix::process::wait(WaitOptions::NOHANG).ok()?);
    for (process, status) in first.ok().flatten().into_iter().chain(others) {
        if let Some(rank) = job.rank_of(process.as_raw_pid()) {
            job.exited(rank, ExitStatus::from_raw(status.as_raw()));
        }
    }
}

#[derive(PartialEq)]
enum Wait {
    Done,
    Interrupted,
    TimedOut,
}

fn await_output(output: &Output, signals: &Signals, deadline: Option<Instant>) -> io::Result<Wait> {
    loop {
        let mut watched = [
            PollFd::new(output, PollFlags::IN),
            PollFd::new(signals, PollFlags::IN),
        ];
        match poll_until(&mut watched, deadline)?[..] {
            [true, _] => return Ok(Wait::Done),
            [_, false] => return Ok(Wait::TimedOut),
            _ if signals
                .next()
                .is_some_and(|(signal, _)| FATAL.contains(&signal)) =>
            {
                return Ok(Wait::Interrupted);
            }
            _ => {}
        }
    }
}

/// The statuses are a shell's.
pub fn cannot_start(program: &OsString, rank: usize, error: &io::Error) -> Verdict {
    let path = std::path::Path::new(program);
    let (status, hint) = match error.raw_os_error() {
        Some(libc::ENOENT) if path.is_file() => (127, "; its interpreter is missing".to_owned()),
        Some(libc::ENOENT) => (127, String::new()),
        Some(libc::EACCES) => (126, "; it is not an executable file".to_owned()),
        Some(libc::EAGAIN) => (
            1,
            format!("; PE {rank} met the limit on processes (ulimit -u)"),
        ),
        Some(libc::EMFILE) => (
            1,
            format!("; PE {rank} met the limit on open files (ulimit -Hn)"),
        ),
        _ => (126, String::new()),
    };
    Verdict::failure(
        status,
        format!("cannot run {}: {error}{hint}", path.display()),
    )
}
