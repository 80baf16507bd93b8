//! The launchers that `oshrun` can hand a job to. `oshinfo` looks for the same ones.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

pub const LAUNCHER_VARIABLE: &str = "OXSHMEM_LAUNCHER";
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
