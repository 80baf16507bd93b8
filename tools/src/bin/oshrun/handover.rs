//! Has an installed launcher start a job that spans hosts, or that also uses MPI.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use clap::ValueEnum;
use oxshmem_bootstrap::wire::LINK_VARIABLE;

use crate::binding::BindTo;
use crate::cli::Options;
use crate::hosts::Host;
use crate::mpi::{Family, Mpi};

const LAUNCHER_VARIABLE: &str = "OXSHMEM_LAUNCHER";
const CANDIDATES: [&str; 5] = [
    "mpirun",
    "mpiexec",
    "mpirun.openmpi",
    "mpiexec.hydra",
    "srun",
];
/// Variables that start like this describe this host or a launcher, and are wrong elsewhere.
const NOT_FORWARDED: [&str; 8] = [
    "HOSTNAME", "DISPLAY", "SSH_", "SLURM_", "OMPI_", "PRTE_", "PMIX_", "PMI_",
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    OpenMpi,
    Hydra,
    Slurm,
}

/// Replaces this process, so that signals, input and the status need no passing on.
pub fn run(
    options: &Options,
    hosts: &[Host],
    environment: &[(OsString, OsString)],
    mpi: Option<&Mpi>,
) -> Result<Infallible> {
    let is_local = hosts.iter().all(Host::is_this_machine);
    let (program, kind) = find_launcher(mpi, is_local)?;
    let pes = hosts
        .iter()
        .map(|host| host.slots)
        .sum::<usize>()
        .to_string();
    let list = Vec::from_iter(
        hosts
            .iter()
            .map(|host| format!("{}:{}", host.name, host.slots)),
    );
    let unit = options.bind_to.and_then(|unit| unit.to_possible_value());
    let unit = unit.as_ref().map(|unit| unit.get_name());
    let seconds = options
        .timeout
        .map(|timeout| timeout.as_secs_f64().ceil() as u64);

    let mut launcher = Command::new(&program);
    launcher
        .envs(environment.iter().cloned())
        .env_remove(LINK_VARIABLE);
    launcher.envs(seconds.map(|seconds| ("MPIEXEC_TIMEOUT", seconds.to_string())));
    match kind {
        Kind::OpenMpi => {
            launcher.args(["--allow-run-as-root", "-n", &pes, "--host", &list.join(",")]);
            // Unless told otherwise it refuses to bind more PEs than there are cores.
            let binding = match unit {
                None | Some("none") => "none".to_owned(),
                Some(unit) => format!("{unit}:overload-allowed"),
            };
            launcher.args(["--bind-to", &binding]);
            // The other two forward the whole environment unasked.
            for name in forwarded(environment) {
                launcher.arg("-x").arg(name);
            }
        }
        Kind::Hydra => {
            launcher.args(["-n", &pes, "-hosts", &list.join(",")]);
            if is_local {
                // Inside a batch job it would go through the batch system.
                launcher.args(["-launcher", "fork", "-localhost", "127.0.0.1"]);
            }
            launcher.args(unit.map(|unit| ["-bind-to", unit]).into_iter().flatten());
        }
        Kind::Slurm => {
            // Slurm can place ranks exactly, but its PMI then says that no two share a host.
            let names = Vec::from_iter(hosts.iter().map(|host| host.name.as_str()));
            let protocol = match mpi.and_then(|mpi| mpi.family) {
                Some(Family::OpenMpi) => "--mpi=pmix",
                _ => "--mpi=pmi2",
            };
            launcher.args([
                protocol,
                "--export=ALL",
                "--overcommit",
                "--kill-on-bad-exit",
            ]);
            launcher.args([
                "-n",
                &pes,
                "-N",
                &hosts.len().to_string(),
                "-w",
                &names.join(","),
            ]);
            launcher.args(seconds.map(|seconds| format!("--time=0:{seconds}")));
            launcher.args(options.bind_to.map(|unit| match unit {
                BindTo::Core => "--cpu-bind=cores",
                BindTo::Hwthread => "--cpu-bind=threads",
                BindTo::Socket => "--cpu-bind=sockets",
                BindTo::None => "--cpu-bind=none",
            }));
        }
    }
    Err(launcher.args(&options.command).exec()).context(format!("cannot run {}", program.display()))
}

fn find_launcher(mpi: Option<&Mpi>, is_local: bool) -> Result<(OsString, Kind)> {
    let family = mpi.and_then(|mpi| mpi.family);
    let suits = |&kind: &Kind| match kind {
        Kind::OpenMpi => family != Some(Family::Mpich),
        Kind::Hydra => family != Some(Family::OpenMpi),
        Kind::Slurm => !is_local,
    };
    if let Some(program) = env::var_os(LAUNCHER_VARIABLE).filter(|program| !program.is_empty()) {
        let kind = identify(&program).with_context(|| {
            format!(
                "{LAUNCHER_VARIABLE}={} does not run as Open MPI's mpirun, Hydra or srun",
                program.display()
            )
        })?;
        if suits(&kind) {
            return Ok((program, kind));
        }
    }
    let own = mpi.and_then(|mpi| Some(mpi.commands.as_ref()?.join("mpiexec").into()));
    let mut programs = own.into_iter().chain(CANDIDATES.map(OsString::from));
    let found = programs.find_map(|it| identify(&it).filter(suits).map(|kind| (it, kind)));
    found.with_context(|| {
        let Some(mpi) = mpi else {
            return format!(
                "a job on other hosts needs a launcher, and none is on PATH; install Open MPI \
                 (Debian: openmpi-bin), MPICH (mpich) or Slurm, or name one in {LAUNCHER_VARIABLE}"
            );
        };
        let launcher = match family {
            Some(Family::OpenMpi) => "Open MPI's mpirun (Debian: openmpi-bin)",
            Some(Family::Mpich) => "MPICH's mpiexec (Debian: mpich)",
            None => "that MPI's launcher",
        };
        format!(
            "{} starts MPI, so it needs {launcher}, which is not on PATH; install it, or name it \
             in {LAUNCHER_VARIABLE}",
            mpi.program.display()
        )
    })
}

/// The name does not tell: `mpirun` may be Open MPI's or Hydra.
fn identify(program: &OsStr) -> Option<Kind> {
    let output = Command::new(program)
        .arg("--version")
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let version = String::from_utf8_lossy(&output.stdout);
    let signs = [
        ("Open MPI", Kind::OpenMpi),
        ("OpenRTE", Kind::OpenMpi),
        ("HYDRA", Kind::Hydra),
        ("slurm", Kind::Slurm),
    ];
    signs
        .into_iter()
        .find(|(sign, _)| version.contains(sign))
        .map(|(_, kind)| kind)
}

fn forwarded(added: &[(OsString, OsString)]) -> BTreeSet<OsString> {
    let is_portable = |name: &str| {
        name != LINK_VARIABLE
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !NOT_FORWARDED.iter().any(|start| name.starts_with(start))
    };
    let inherited = env::vars_os().map(|(name, _)| name);
    let inherited = inherited.filter(|name| name.to_str().is_some_and(is_portable));
    inherited
        .chain(added.iter().map(|(name, _)| name.clone()))
        .collect()
}
