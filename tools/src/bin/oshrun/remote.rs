//! What another launcher starts in place of each PE: `oshrun` again, which prepares that PE as it
//! would on one node, and then becomes it. So options mean the same under every launcher.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::binding::{Binding, Topology};
use crate::labels::Labels;
use crate::output::Streams;
use crate::program::Program;
use crate::{Verdict, local};

/// The first argument of such an `oshrun`.
pub const FLAG: &str = "--become-pe";
pub const PLAN_VARIABLE: &str = "OXSHMEM_OSHRUN_PLAN";

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub programs: Vec<Program>,
    /// As [`Placement::pattern`](crate::placement::Placement::pattern) gives it.
    pub pattern: Vec<(usize, usize)>,
    pub binding: Binding,
    pub labels: Labels,
    /// Where the launcher puts the PE's number.
    pub rank_variable: String,
}

impl Plan {
    /// The programs' commands, with a mark before each word: launchers split at `:`, and drop empty ones.
    pub fn words(&self) -> Vec<OsString> {
        let commands = self
            .programs
            .iter()
            .flat_map(|program| program.command.iter().enumerate());
        let marked = |(index, word): (_, &OsString)| {
            OsString::from_iter([OsStr::new(if index == 0 { "@" } else { "+" }), word])
        };
        commands.map(marked).collect()
    }

    fn receive() -> Result<Self> {
        let text =
            env::var(PLAN_VARIABLE).with_context(|| format!("{PLAN_VARIABLE} has not arrived"))?;
        let mut plan: Self =
            serde_json::from_str(&text).context("every host needs the same oshrun")?;
        let words = Vec::from_iter(env::args_os().skip(2));
        let commands = words.chunk_by(|_, next| next.as_bytes().starts_with(b"+"));
        for (program, command) in plan.programs.iter_mut().zip(commands) {
            let unmarked = |word: &OsString| {
                OsStr::from_bytes(word.as_bytes().get(1..).unwrap_or_default()).into()
            };
            program.command = command.iter().map(unmarked).collect();
        }
        Ok(plan)
    }

    /// The rank of `pe` among the PEs of its host, and their number.
    fn on_host(&self, pe: usize, pes: usize) -> (usize, usize) {
        let hosts = || {
            let runs = self.pattern.iter().cycle();
            runs.flat_map(|&(host, pes)| std::iter::repeat_n(host, pes))
        };
        let own = hosts().nth(pe);
        [pe, pes]
            .map(|end| hosts().take(end).filter(|&host| Some(host) == own).count())
            .into()
    }
}

/// Returns only if the PE cannot be started.
pub fn become_pe() -> Result<Verdict> {
    let plan = Plan::receive()?;
    let pe = env::var(&plan.rank_variable)
        .ok()
        .and_then(|it| it.parse().ok());
    let pe = pe.with_context(|| format!("the launcher has not set {}", plan.rank_variable))?;
    let (program, pes) = (
        Program::of(&plan.programs, pe)?,
        plan.programs.iter().map(|it| it.pes).sum(),
    );
    program.check_directory()?;
    let on_host = plan.on_host(pe, pes);
    if let Some(cpus) =
        Topology::read(plan.binding, on_host.1)?.cpus_of(plan.binding, pe, on_host)?
    {
        // A binding that was asked for is known to work.
        let _ = rustix::thread::sched_setaffinity(None, &cpus);
    }
    let mut command = program.command(&[], pe, pes);
    if plan.labels.are_wanted() {
        let mut streams = Streams::new(&plan.labels, pes);
        let [out, err] = streams.add(pe)?;
        // The PE stays the launcher's own child, for its status and signals.
        // SAFETY: this process has one thread.
        match unsafe { libc::fork() } {
            -1 => {
                return Err(io::Error::last_os_error())
                    .context("cannot start a process for the output");
            }
            0 => {
                drop((out, err));
                return relay(streams);
            }
            _ => command.stdout(out).stderr(err),
        };
    }
    let error = command.env_remove(PLAN_VARIABLE).exec();
    Ok(local::cannot_start(&program.command[0], pe, &error))
}

/// Outlasts the signals that end the PE, so as to pass on its last lines.
fn relay(streams: Streams) -> Result<Verdict> {
    let _signals = crate::signals::Signals::catch()?;
    // A launcher learns of a PE's death from its connection.
    if let Some(Ok(connection)) = env::var("PMI_FD").ok().map(|it| it.parse()) {
        // SAFETY: nothing in this process uses it.
        unsafe { libc::close(connection) };
    }
    streams.start_copying()?.join().map(|_| Verdict::silent(0))
}
