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
    /// Its answer to SIGURG.
    pub routine: Option<String>,
    pub place: Option<String>,
    pub backtrace: String,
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
            routine: None,
            place: None,
            backtrace: String::new(),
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
}

/// For example `PE 3`, or `PEs 0-2,5`.
pub fn names(ranks: &[usize]) -> String {
    let plural = if ranks.len() == 1 { "" } else { "s" };
    format!(
        "PE{plural} {}",
        crate::ranges::ranges(ranks.iter().copied())
    )
}
