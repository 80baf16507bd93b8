//! A program that also uses MPI never runs as jobs of one, for either library.

use std::path::PathBuf;

use oxshmem_tests::{Outcome, Process, built, repository};
use tempfile::TempDir;

/// Each one's compiler, and a launcher that it cannot talk to.
const MPIS: [(&str, &[&str]); 2] = [
    ("mpicc.openmpi", &["mpiexec.hydra"]),
    (
        "mpicc.mpich",
        &["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"],
    ),
];

/// It takes the order in which it starts and ends the two, and fails if either has one process.
fn build(compiler: &str, flags: &[&str]) -> (TempDir, PathBuf) {
    let directory = TempDir::new().unwrap();
    let program = directory.path().join("both");
    Process::new(built("oshcc"))
        .env("OXSHMEM_CC", compiler)
        .args(["-Wall", "-Wextra", "-Werror"])
        .args(flags)
        .args([repository().join("tests/programs/launch/with_mpi.c")])
        .args(["-o".as_ref(), program.as_os_str()])
        .run()
        .assert_success();
    (directory, program)
}

fn cluster() -> Process {
    let rig = repository().join("tests/rigs/cluster");
    Process::new(rig.join("run"))
        .env("OMPI_MCA_plm_rsh_agent", rig.join("rsh"))
        .env("HYDRA_LAUNCHER", "rsh")
        .env("HYDRA_LAUNCHER_EXEC", rig.join("rsh"))
}

fn oshrun(options: &[&str]) -> Process {
    cluster().args([built("oshrun")]).args(options)
}

#[track_caller]
fn assert_added_up(outcome: Outcome, pes: usize) {
    let outcome = outcome.assert_success();
    assert_eq!(
        outcome.stdout.matches("both added up").count(),
        pes,
        "{outcome}"
    );
}

#[test]
fn oshrun_hands_the_program_to_its_own_mpis_launcher() {
    for (compiler, other) in MPIS {
        let (_directory, program) = build(compiler, &[]);
        for options in [
            &["-n", "3"][..],
            &["-n", "3", "nice"],
            &["--host", "node1:3"],
        ] {
            let job = oshrun(options).env("OXSHMEM_LAUNCHER", other[0]);
            assert_added_up(job.args([&program]).args(["SMms"]).run(), 3);
        }
    }
}

#[test]
fn without_that_launcher_it_refuses() {
    for ((compiler, _), package) in MPIS.into_iter().zip(["openmpi-bin", "mpich"]) {
        let (_directory, program) = build(compiler, &[]);
        let oshrun = cluster().args(["env", "PATH=."]).args([built("oshrun")]);
        let outcome = oshrun
            .args(["-n", "2"])
            .args([&program])
            .args(["MSsm"])
            .run();
        outcome.assert_failure_saying(&["starts MPI", package]);
    }
}

#[test]
fn a_program_that_oshrun_cannot_see_is_ended_by_the_library() {
    let (_directory, program) = build("mpicc.mpich", &["-DUNAWARE"]);
    for order in ["MSsm", "SMms", "SsMm"] {
        let job = oshrun(&["-n", "2", "sh", "-c", &format!("$BOTH {order}")]);
        let outcome = job.env("BOTH", &program).run();
        outcome.assert_failure_saying(&["MPI sees a job of 1", "one of 2"]);
    }
}

#[test]
fn so_is_one_under_another_mpis_launcher() {
    for (compiler, other) in MPIS {
        let (_directory, program) = build(compiler, &["-DUNAWARE"]);
        for order in ["MSsm", "SMsm"] {
            let job = cluster().args(other).args(["-n", "2"]).args([&program]);
            let outcome = job.args([order]).run();
            let is_explained = outcome.stderr.contains("MPI sees a job of 1");
            assert!(!outcome.status.success() && is_explained, "{outcome}");
        }
    }
}
