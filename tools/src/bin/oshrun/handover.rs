//! Has an installed launcher start a job that spans hosts, or that also uses MPI.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use oxshmem_bootstrap::wire::LINK_VARIABLE;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::allocation;
use crate::cli::Options;
use crate::hosts::{Host, OWN_NAME};
use crate::launchers::{CANDIDATES, Kind, LAUNCHER_VARIABLE, identify};
use crate::mpi::{Family, Mpi};
use crate::placement::Placement;
use crate::program::Program;
use crate::remote::{self, PLAN_VARIABLE, Plan};

/// Variables that start like this describe this host or a launcher, and are wrong elsewhere.
const NOT_FORWARDED: [&str; 8] = [
    "HOSTNAME", "DISPLAY", "SSH_", "SLURM_", "OMPI_", "PRTE_", "PMIX_", "PMI_",
];

/// Replaces this process, so that signals, input and the status need no passing on.
pub fn run(
    options: &Options,
    placement: &Placement,
    programs: Vec<Program>,
    environment: &[(OsString, OsString)],
    mpi: Option<&Mpi>,
) -> Result<Infallible> {
    let is_local = placement.is_local();
    let (program, kind) = find_launcher(options, mpi, is_local)?;
    let plan = Plan {
        programs,
        pattern: placement.pattern(),
        binding: options.binding(),
        labels: options.labels(),
        rank_variable: match kind {
            Kind::OpenMpi => "OMPI_COMM_WORLD_RANK".into(),
            Kind::Hydra => "PMI_RANK".into(),
            Kind::Slurm => "SLURM_PROCID".into(),
        },
    };
    let environment = [
        environment,
        &[(PLAN_VARIABLE.into(), serde_json::to_string(&plan)?.into())],
    ]
    .concat();
    let seconds = options
        .timeout
        .map(|timeout| timeout.as_secs_f64().ceil() as u64);

    let mut launcher = Command::new(&program);
    launcher
        .envs(environment.iter().cloned())
        .env_remove(LINK_VARIABLE);
    launcher.envs(seconds.map(|seconds| ("MPIEXEC_TIMEOUT", seconds.to_string())));
    launcher.args(["-n", &placement.of_pe.len().to_string()]);
    match kind {
        Kind::OpenMpi => {
            place_with_open_mpi(&mut launcher, placement)?;
            launcher.args(["--allow-run-as-root", "--bind-to", "none"]);
            // The other two forward the whole environment unasked.
            for name in forwarded(&environment) {
                launcher.arg("-x").arg(name);
            }
        }
        Kind::Hydra => {
            let lines = plan.pattern.iter().map(|&(host, pes)| {
                let Host { name, user, .. } = &placement.hosts[host];
                let user = user.as_ref().map(|user| format!(" user={user}"));
                format!("{name}:{pes}{}", user.unwrap_or_default())
            });
            launcher.args(["-f", &file_of(lines)?, "-bind-to", "none"]);
            if is_local {
                // Inside a batch job it would go through the batch system.
                launcher.args(["-launcher", "fork", "-localhost", "127.0.0.1"]);
            }
        }
        Kind::Slurm => {
            place_with_slurm(&mut launcher, placement, &plan.pattern)?;
            launcher.arg(match mpi.and_then(|mpi| mpi.family) {
                Some(Family::OpenMpi) => "--mpi=pmix",
                _ => "--mpi=pmi2",
            });
            launcher.args([
                "--export=ALL",
                "--overcommit",
                "--kill-on-bad-exit",
                "--cpu-bind=none",
            ]);
            launcher.args(seconds.map(|seconds| format!("--time=0:{seconds}")));
            // The shell of `srun --pty` holds the allocation's CPUs.
            launcher.args(env::var_os("SLURM_PTY_PORT").map(|_| "--overlap"));
        }
    }
    let oshrun = env::current_exe().context("cannot find this program's own path")?;
    launcher.arg(oshrun).arg(remote::FLAG).args(plan.words());
    Err(launcher.exec()).context(format!("cannot run {}", program.display()))
}

/// The path of a file that the launcher inherits, and that nobody has to remove.
fn file_of(lines: impl Iterator<Item = String>) -> Result<String> {
    let mut file =
        File::from(memfd_create("hosts", MemfdFlags::empty()).context("cannot make a hostfile")?);
    file.write_all(String::from_iter(lines.map(|line| line + "\n")).as_bytes())?;
    Ok(format!(
        "/proc/{}/fd/{}",
        std::process::id(),
        file.into_raw_fd()
    ))
}

fn place_with_open_mpi(launcher: &mut Command, placement: &Placement) -> Result<()> {
    let Placement { hosts, of_pe, .. } = placement;
    let (lines, mapper) = if hosts.len() > 1 && hosts.iter().all(|host| host.user.is_none()) {
        // This mapper knows its own host by no other name.
        let names = Vec::from_iter(hosts.iter().map(|host| {
            if host.is_this_machine() {
                &*OWN_NAME
            } else {
                &host.name
            }
        }));
        (
            file_of(of_pe.iter().map(|&host| names[host].clone()))?,
            "seq",
        )
    } else {
        // A file with a line for each PE cannot name users.
        let mut counts = vec![0; hosts.len()];
        of_pe.iter().for_each(|&host| counts[host] += 1);
        let takes_turns = of_pe
            .iter()
            .zip((0..hosts.len()).cycle())
            .all(|(a, b)| *a == b);
        let is_head_later = hosts[1..].iter().any(Host::is_this_machine);
        ensure!(
            (of_pe.is_sorted() || takes_turns) && !is_head_later,
            "with user@host, mpirun can only fill the hosts or take them in turn, this one first; \
             set the user in ~/.ssh/config, or set {LAUNCHER_VARIABLE}=mpiexec.hydra"
        );
        let lines = hosts
            .iter()
            .zip(counts)
            .map(|(Host { name, user, .. }, slots)| {
                let user = user.as_ref().map(|user| format!("{user}@"));
                format!("{}{name} slots={slots}", user.unwrap_or_default())
            });
        (file_of(lines)?, if takes_turns { "node" } else { "slot" })
    };
    // A batch system may have given a host fewer slots than it gets PEs.
    launcher.args([
        "--hostfile",
        &lines,
        "--map-by",
        &format!("{mapper}:OVERSUBSCRIBE"),
    ]);
    Ok(())
}

fn place_with_slurm(
    launcher: &mut Command,
    placement: &Placement,
    pattern: &[(usize, usize)],
) -> Result<()> {
    let Placement { hosts, of_pe, .. } = placement;
    let (names, block) = (
        Vec::from_iter(hosts.iter().map(|host| &*host.name)),
        pattern[0].1,
    );
    // Slurm takes hosts in its own order, which is that of its allocation.
    let allocated = placement
        .allocation
        .as_ref()
        .filter(|_| allocation::is_slurms());
    let is_in_order = allocated.is_none_or(|all| {
        let mut all = all.iter();
        names.iter().all(|name| all.any(|host| host.name == *name))
    });
    let is_regular = of_pe
        .iter()
        .enumerate()
        .all(|(pe, &host)| host == pe / block % hosts.len());
    let slots = allocated.into_iter().flatten().map(|host| host.slots);
    let distribution = match is_in_order {
        true if is_regular => format!("plane={block}"),
        true if pattern.iter().map(|run| run.1).eq(slots) && of_pe.is_sorted() => "block".into(),
        _ => {
            launcher.env(
                "SLURM_HOSTFILE",
                file_of(of_pe.iter().map(|&host| names[host].into()))?,
            );
            launcher.arg("--distribution=arbitrary");
            return Ok(());
        }
    };
    launcher.arg(format!("--distribution={distribution}"));
    launcher.args(["-N", &names.len().to_string(), "-w", &names.join(",")]);
    Ok(())
}

fn find_launcher(options: &Options, mpi: Option<&Mpi>, is_local: bool) -> Result<(OsString, Kind)> {
    let family = mpi.and_then(|mpi| mpi.family);
    let suits = |&kind: &Kind| match kind {
        Kind::OpenMpi => family != Some(Family::Mpich),
        Kind::Hydra => family != Some(Family::OpenMpi),
        Kind::Slurm => !is_local,
    };
    if let Some((program, by)) = options.launcher.clone() {
        let kind = identify(&program).with_context(|| {
            format!(
                "{by}={} does not run as Open MPI's mpirun, Hydra or srun",
                program.display()
            )
        })?;
        if suits(&kind) {
            return Ok((program, kind));
        }
    }
    let own = mpi.and_then(|mpi| Some(mpi.commands.as_ref()?.join("mpiexec").into()));
    // In its allocation, srun is the one that is sure to be allowed to reach the hosts.
    let srun = allocation::is_slurms().then(|| "srun".into());
    let mut programs = own
        .into_iter()
        .chain(srun)
        .chain(CANDIDATES.map(OsString::from));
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
