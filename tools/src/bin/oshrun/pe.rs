//! What `oshrun` knows of one PE.

use std::process::ExitStatus;

use libc::c_int;

use crate::link::Link;
use crate::spawn::Process;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Unconnected,
    Starting,
    Active,
    Finalized,
}

impl Phase {
    pub fn moment(self) -> &'static str {
        match self {
            Self::Unconnected | Self::Starting => "before shmem_init",
            Self::Active => "before shmem_finalize",
            Self::Finalized => "after shmem_finalize",
        }
    }
}

/// How much time a PE is given when the job is ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leave {
    /// It gets SIGTERM, then SIGKILL.
    Now,
    /// It has had SIGTERM already, and gets only SIGKILL.
    BeforeKill,
    /// It is running exit handlers or flushing its streams, and gets SIGKILL later than others.
    BeforeLastKill,
    /// It called `shmem_global_exit`, and its exit handlers run to their end.
    Whenever,
}

pub struct Pe {
    pub id: i32,
    process: Option<Process>,
    pub link: Link,
    pub phase: Phase,
    pub in_fence: bool,
    pub waits_in: Option<String>,
    pub leave: Leave,
    pub exit: Option<ExitStatus>,
}

impl Pe {
    pub fn new(process: Process, link: Link) -> Self {
        Self {
            id: process.id,
            process: Some(process),
            link,
            phase: Phase::Unconnected,
            in_fence: false,
            waits_in: None,
            leave: Leave::Now,
            exit: None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.exit.is_none()
    }

    pub fn signal(&self, signal: c_int) {
        if let Some(process) = self.process.as_ref().filter(|_| self.is_running()) {
            process.signal(signal);
        }
    }

    pub fn kill(&mut self) {
        self.signal(libc::SIGKILL);
        self.process = None;
    }

    pub fn is_killed(&self) -> bool {
        self.process.is_none()
    }

    fn activity(&self) -> String {
        let moment = self.phase.moment();
        match &self.waits_in {
            _ if !self.is_running() => format!("exited {moment}"),
            _ if self.in_fence => "waiting for the other PEs to exchange addresses".to_owned(),
            _ if self.leave != Leave::Now => "running exit handlers".to_owned(),
            Some(what) => format!("waiting in {what}"),
            None if self.phase == Phase::Active => "not waiting in an OpenSHMEM routine".to_owned(),
            None => format!("running, {moment}"),
        }
    }
}

/// For example `PE 3`, or `PEs 1, 2`.
pub fn names(ranks: &[usize]) -> String {
    let plural = if ranks.len() == 1 { "" } else { "s" };
    let ranks = Vec::from_iter(ranks.iter().map(usize::to_string));
    format!("PE{plural} {}", ranks.join(", "))
}

/// A line, with a newline before it, for each run of PEs that are doing the same.
pub fn activities(pes: &[Pe]) -> String {
    let activities: Vec<_> = pes.iter().map(Pe::activity).enumerate().collect();
    let runs = activities.chunk_by(|(_, this), (_, next)| this == next);
    runs.map(|run| match run {
        [(first, activity), .., (last, _)] => format!("\n  PEs {first}-{last}: {activity}"),
        _ => format!("\n  PE {}: {}", run[0].0, run[0].1),
    })
    .collect()
}
