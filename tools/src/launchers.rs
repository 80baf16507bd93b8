//! The launchers that `oshrun` can hand a job to. `oshinfo` looks for the same ones.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};

use oxshmem_framework::{LauncherParams, Settings};

pub const LAUNCHER_VARIABLE: &str = "OXSHMEM_LAUNCHER";
const LAUNCHER_PARAMETER: &str = "oshrun_launcher";
pub const CANDIDATES: [&str; 5] = [
    "mpirun",
    "mpiexec",
    "mpirun.openmpi",
    "mpiexec.hydra",
    "srun",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    OpenMpi,
    Hydra,
    Slurm,
}

/// A launcher, with the setting that names it.
pub type Named = Option<(OsString, &'static str)>;

pub fn named(settings: &Settings) -> Named {
    let variable =
        env::var_os(LAUNCHER_VARIABLE).filter(|_| !settings.beats_environment(LAUNCHER_PARAMETER));
    let parameter = settings
        .read("oshrun")
        .map(|it: LauncherParams| it.launcher.into())
        .ok();
    let both = [
        (variable, LAUNCHER_VARIABLE),
        (parameter, LAUNCHER_PARAMETER),
    ];
    both.into_iter()
        .find_map(|(program, by)| Some((program.filter(|it| !it.is_empty())?, by)))
}

/// The name does not tell: `mpirun` may be Open MPI's or Hydra.
pub fn identify(program: &OsStr) -> Option<Kind> {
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
