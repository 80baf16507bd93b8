//! Starts the process of one PE.

use std::ffi::OsString;
use std::io::{self, IsTerminal, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anyhow::{Result, bail};
use libc::c_int;
use oxshmem_bootstrap::wire::{HYDRA_VARIABLES, LINK_VARIABLE};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Resource, Rlimit};
use rustix::thread::CpuSet;

use crate::debugger::{Foreground, GDB};
use crate::program::Program;
use crate::signals::{self, Signals};

/// Linux's `fcntl` command that chooses the signal of `O_ASYNC`; the `libc` crate lacks it.
const F_SETSIG: c_int = 10;

/// What all the PEs of a job are started with.
pub struct Spawner<'a> {
    environment: &'a [(OsString, OsString)],
    pes: usize,
    /// The PE that runs under gdb, and whether that gets the terminal.
    debugged: Option<usize>,
    gives_terminal: bool,
    signal_mask: libc::sigset_t,
    descriptor_limit: Rlimit,
}

/// A PE's process, which leads a process group of its own. Dropping it kills the group.
pub struct Process {
    pub id: i32,
    /// Both ends of a pipe, each set to send the group SIGKILL when the other closes. The kernel
    /// thus ends the PE and all that a wrapper started, even if `oshrun` is itself killed.
    _lifeline: (PipeReader, PipeWriter),
}

impl<'a> Spawner<'a> {
    /// Also raises `oshrun`'s own limit on descriptors to what the job needs.
    pub fn new(
        environment: &'a [(OsString, OsString)],
        pes: usize,
        debugged: Option<usize>,
        gives_terminal: bool,
        signals: &Signals,
    ) -> Result<Self> {
        // A link, two ends of a lifeline and two output streams for each PE.
        let needed = 5 * pes as u64 + 16;
        let descriptor_limit = rustix::process::getrlimit(Resource::Nofile);
        let maximum = descriptor_limit.maximum;
        if let Some(maximum) = maximum.filter(|maximum| *maximum < needed) {
            bail!(
                "{pes} PEs need {needed} open files, and the limit is {maximum} (ulimit -Hn); \
                 raise it or start fewer PEs"
            );
        }
        rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit {
                current: maximum,
                maximum,
            },
        )?;
        Ok(Self {
            environment,
            pes,
            debugged,
            gives_terminal,
            signal_mask: signals.inherited_mask,
            descriptor_limit,
        })
    }

    /// Starts a PE, and returns it with `oshrun`'s end of its link.
    pub fn spawn(
        &self,
        program: &Program,
        rank: usize,
        cpus: Option<CpuSet>,
        [out, err]: [OwnedFd; 2],
    ) -> io::Result<(Process, OwnedFd)> {
        let (link, far_end) = rustix::net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let far_number = far_end.as_raw_fd();
        let inode = rustix::fs::fstat(&far_end)?.st_ino;
        let lifeline = io::pipe()?;
        let lifeline_ends = [lifeline.0.as_raw_fd(), lifeline.1.as_raw_fd()];
        let (signal_mask, descriptor_limit) = (self.signal_mask, self.descriptor_limit);

        let (is_debugged, has_input) = (
            self.debugged == Some(rank),
            self.debugged.unwrap_or(0) == rank,
        );
        let mut command = program.command(if is_debugged { &GDB } else { &[] }, rank, self.pes);
        for name in HYDRA_VARIABLES {
            command.env_remove(name);
        }
        let is_own = |name: &OsString| program.environment.iter().any(|own| own.0 == *name);
        command
            .envs(self.environment.iter().filter(|it| !is_own(&it.0)).cloned())
            .env(LINK_VARIABLE, format!("{far_number}:{inode}"))
            .stdin(if has_input {
                Stdio::inherit()
            } else {
                Stdio::null()
            })
            .process_group(0);
        if !is_debugged {
            command.stdout(out).stderr(err);
        }
        let takes_terminal = is_debugged && self.gives_terminal;
        let reads_terminal = has_input && io::stdin().is_terminal();
        let prepare = move || {
            lifeline_ends
                .into_iter()
                .try_for_each(kill_group_on_hangup)?;
            fcntl(far_number, libc::F_SETFD, 0)?;
            if takes_terminal {
                Foreground::take()?;
            } else if reads_terminal {
                // Outside the foreground group a read would stop the PE, unless the terminal is
                // no longer its controlling one.
                // SAFETY: this request takes no argument.
                unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCNOTTY) };
            }
            if let Some(cpus) = &cpus {
                // A binding that was asked for is known to work.
                let _ = rustix::thread::sched_setaffinity(None, cpus);
            }
            rustix::process::setrlimit(Resource::Nofile, descriptor_limit)?;
            signals::set_mask(&signal_mask);
            Ok(())
        };
        // SAFETY: `prepare` makes system calls only: it neither allocates nor takes a lock.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        let id = child.id() as i32;
        Ok((
            Process {
                id,
                _lifeline: lifeline,
            },
            link,
        ))
    }
}

impl Process {
    /// Signals the whole group. Once its leader is reaped, the number may be another's.
    pub fn signal(&self, signal: c_int) {
        // SAFETY: `killpg` touches no memory.
        unsafe { libc::killpg(self.id, signal) };
    }
}

fn kill_group_on_hangup(pipe_end: RawFd) -> io::Result<()> {
    fcntl(pipe_end, libc::F_SETOWN, -(std::process::id() as c_int))?;
    fcntl(pipe_end, F_SETSIG, libc::SIGKILL)?;
    fcntl(pipe_end, libc::F_SETFL, libc::O_ASYNC)
}

fn fcntl(descriptor: RawFd, command: c_int, value: c_int) -> io::Result<()> {
    // SAFETY: every command that is passed here takes an integer.
    match unsafe { libc::fcntl(descriptor, command, value) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
