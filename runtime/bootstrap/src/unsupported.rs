//! Launchers that show in the environment, but offer no protocol that is spoken here. Under one of
//! them every process would be a job of its own.

use std::env;

use crate::{Error, Result};

/// A variable that the launcher sets in each process, one that counts them, and its name.
const LAUNCHERS: [(&str, &str, &str); 8] = [
    ("PMI_RANK", "PMI_SIZE", "a PMI launcher"),
    ("PALS_RANKID", "PALS_LOCAL_SIZE", "PALS"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "mpirun"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "mpirun_rsh"),
    ("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "jsrun"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE", "Flux"),
    ("TORCHELASTIC_RUN_ID", "WORLD_SIZE", "torchrun"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "srun"),
];

const APART: &str = "for separate jobs of one PE, put `oshrun -n 1` before the program";

/// Hydra's other way to offer PMI, which does not even give the job's size.
pub(crate) fn refuse_pmi_port() -> Result<()> {
    match env::var_os("PMI_PORT") {
        None => Ok(()),
        Some(_) => Err(Error(format!(
            "the launcher offers PMI through PMI_PORT, which is not supported; \
             run mpiexec without -pmi-port, or, {APART}"
        ))),
    }
}

/// For a process that has found no launcher to talk to.
pub(crate) fn refuse_several_processes() -> Result<()> {
    for (mark, size, launcher) in LAUNCHERS {
        let count = env::var(size).ok().and_then(|it| it.parse::<u32>().ok());
        let (Some(_), Some(count @ 2..)) = (env::var_os(mark), count) else {
            continue;
        };
        let remedy = match launcher {
            // Of the tasks of `srun --pty`, only the first has a shell to start programs from.
            "srun" if env::var_os("SLURM_PTY_PORT").is_some() => continue,
            "srun" => "use srun --mpi=pmix or --mpi=pmi2",
            _ => "use oshrun or a launcher that has one of them",
        };
        return Err(Error(format!(
            "{launcher} started {count} processes ({size}), but offers this one neither PMIx nor \
             PMI-1; for one job, {remedy}; {APART}"
        )));
    }
    Ok(())
}
