//! Child processes that cannot stall the run.

use std::fmt::{self, Display, Formatter};
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::NamedTempFile;

/// Why a contender has no value for a row.
#[derive(Clone, Debug)]
pub enum Fault {
    Absent,
    Wrong,
    Hung,
    Failed(String),
}

impl Display for Fault {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Absent => write!(out, "is absent"),
            Self::Wrong => write!(out, "gave a wrong result"),
            Self::Hung => write!(out, "hung, or needs a longer --timeout"),
            Self::Failed(detail) => write!(out, "failed: {detail}"),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// A process in a group of its own, which is ended when this is dropped.
pub struct Process {
    group: Pid,
    output: NamedTempFile,
    ending: Receiver<(io::Result<ExitStatus>, Duration)>,
    ended: Option<(io::Result<ExitStatus>, Duration)>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self, Fault> {
        let output = tempfile::Builder::new().append(true).tempfile()?;
        command.stdin(Stdio::null()).process_group(0);
        command
            .stdout(output.as_file().try_clone()?)
            .stderr(output.as_file().try_clone()?);
        let began = Instant::now();
        let mut child = command.spawn().map_err(|error| {
            Fault::Failed(format!(
                "cannot run {}: {error}",
                command.get_program().display()
            ))
        })?;
        let group = Pid::from_child(&child);
        let (sender, ending) = channel();
        thread::spawn(move || sender.send((child.wait(), began.elapsed())));
        Ok(Self {
            group,
            output,
            ending,
            ended: None,
        })
    }

    pub fn ends_within(&mut self, limit: Duration) -> bool {
        if self.ended.is_none() {
            self.ended = self.ending.recv_timeout(limit).ok();
        }
        self.ended.is_some()
    }

    /// Waits for a successful end, and gives the wall time and the output.
    pub fn finish(mut self, limit: Duration) -> Result<(Duration, String), Fault> {
        self.ends_within(limit);
        match &self.ended {
            Some((Ok(status), time)) if status.success() => Ok((*time, self.output())),
            Some(_) => Err(self.failure()),
            None => Err(Fault::Hung),
        }
    }

    /// Describes a process that gave up, with the first things it said.
    pub fn failure(&mut self) -> Fault {
        self.ends_within(Duration::from_secs(1));
        let status = match &self.ended {
            Some((Ok(status), _)) => status.to_string(),
            _ => "lost a PE".to_owned(),
        };
        let output = self.output();
        let said = output
            .lines()
            .filter(|line| line.contains(char::is_alphabetic));
        let lines: Vec<_> = [status.as_str()].into_iter().chain(said.take(4)).collect();
        Fault::Failed(lines.join("\n"))
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // A launcher gets time to end its PEs, which may be in other groups.
        for signal in [Signal::TERM, Signal::KILL] {
            if !self.ends_within(Duration::ZERO) {
                let _ = kill_process_group(self.group, signal);
                self.ends_within(Duration::from_secs(3));
            }
        }
    }
}
