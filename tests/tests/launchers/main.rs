//! Jobs under the launchers that clusters have, each in a cluster of namespaces of its own.

mod endings;
mod health;
mod options;
mod placing;
mod starting;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, thread};

use oxshmem_bootstrap::MAX_VALUE;
use oxshmem_tests::{Job, Outcome, Process, Program, built, repository};
use tempfile::TempDir;

const OPEN_MPI: &[&str] = &["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"];
const HYDRA: &[&str] = &["mpiexec.hydra"];
const SLURM_PMI: &[&str] = &["--slurm", "srun", "--mpi=pmi2"];
const SLURM_PMIX: &[&str] = &["--slurm", "srun", "--mpi=pmix"];

fn cluster(command: &[impl AsRef<OsStr>]) -> Process {
    let rig = repository().join("tests/rigs/cluster");
    Process::new(rig.join("run"))
        .args(command)
        .env("OMPI_MCA_plm_rsh_agent", rig.join("rsh"))
        .env("HYDRA_LAUNCHER", "rsh")
        .env("HYDRA_LAUNCHER_EXEC", rig.join("rsh"))
        .env("UCX_NET_DEVICES", "lo")
}

fn launch(launcher: &[&str], program: &Path) -> Process {
    cluster(launcher).args(["-n", "3"]).args([program])
}

#[track_caller]
fn assert_lines(outcome: &Outcome, start: &str, count: usize) {
    let lines = outcome
        .stdout
        .lines()
        .filter(|line| line.starts_with(start));
    assert_eq!(
        lines.count(),
        count,
        "lines that start with {start:?}\n{outcome}"
    );
}

/// The arguments that make this executable run the test below, as a PE.
const EXCHANGE: [&str; 3] = ["--exact", "values_reach_every_pe", "--nocapture"];

fn this_executable() -> PathBuf {
    env::current_exe().unwrap()
}

#[test]
fn values_reach_every_pe() {
    let launcher = oxshmem_bootstrap::connect().unwrap();
    let (rank, size) = (launcher.rank(), launcher.size());
    let value =
        |rank: u32, length| Vec::from_iter((0..length).map(|i| (i / 3 + rank as usize) as u8));
    let expect_from_all = |length| {
        for peer in 0..size {
            let found = launcher.get(peer, &format!("bytes.{length}")).unwrap();
            assert!(found == value(peer, length), "{length} bytes of PE {peer}");
        }
    };
    launcher.set_active(true);
    assert!(launcher.put("long", &value(0, MAX_VALUE + 1)).is_err());
    assert!(launcher.put("a key", &[]).is_err());
    for length in [0, 1000, MAX_VALUE] {
        launcher
            .put(&format!("bytes.{length}"), &value(rank, length))
            .unwrap();
        launcher.fence().unwrap();
        expect_from_all(length);
    }
    assert!(launcher.get(size - 1, "absent").is_err());

    thread::scope(|scope| {
        // PE 0 waits in the fence for as long as the others take to get the values.
        let fence = (rank == 0).then(|| scope.spawn(|| launcher.fence()));
        (0..20).for_each(|_| expect_from_all(1000));
        fence
            .map_or_else(|| launcher.fence(), |fence| fence.join().unwrap())
            .unwrap();
    });
    let neighbours = launcher.neighbours().unwrap();
    println!("\n{} {size} {neighbours:?}", launcher.launcher());
    launcher.set_active(false);
    launcher.close();
}

#[test]
fn values_reach_every_pe_under_oshrun() {
    let outcome = Job::new(this_executable(), 7)
        .args(EXCHANGE)
        .run()
        .assert_success();
    assert_lines(&outcome, "oshrun 7 [0, 1, 2, 3, 4, 5, 6]", 7);
}

fn ending(launcher: &[&str], args: &[&str], status: i32) -> Outcome {
    let outcome = launch(launcher, &Program::new("launch/ending").build())
        .args(args)
        .run();
    assert_eq!(outcome.status.code(), Some(status), "{outcome}");
    assert_lines(&outcome, "PE ", 3);
    assert_lines(&outcome, "not reached", 0);
    outcome
}

macro_rules! under {
    ($($module:ident: $launcher:expr, $protocol:literal;)*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn values_are_exchanged() {
                let outcome = launch($launcher, &this_executable()).args(EXCHANGE).run();
                assert_lines(&outcome.assert_success(), concat!($protocol, " 3 [0, 1, 2]"), 3);
            }

            #[test]
            fn a_job_initializes_twice() {
                let program = Program::new("init_nests_and_repeats").build();
                assert_lines(&launch($launcher, &program).run().assert_success(), "PE ", 3);
            }

            #[test]
            fn a_global_exit_runs_the_handlers_and_gives_its_status() {
                for status in [0, 7] {
                    let outcome = ending($launcher, &["global_exit", &status.to_string()], status);
                    assert_lines(&outcome, "handler finished", 1);
                }
            }

            #[test]
            fn an_abort_ends_the_job_with_its_message() {
                ending($launcher, &["misuse"], 1).assert_failure_saying(&["shmem_long_p", "99"]);
            }
        }
    )*};
}

under! {
    open_mpi: OPEN_MPI, "pmix";
    hydra: HYDRA, "pmi1";
    slurm_pmi: SLURM_PMI, "pmi1";
    slurm_pmix: SLURM_PMIX, "pmix";
}

fn with_mpi(compiler: &str, directory: &TempDir) -> PathBuf {
    let program = directory.path().join("with_mpi");
    Process::new(built("oshcc"))
        .env("OXSHMEM_CC", compiler)
        .args(["-Wall", "-Wextra", "-Werror", "-o"])
        .args([
            &program,
            &repository().join("tests/programs/launch/with_mpi.c"),
        ])
        .run()
        .assert_success();
    program
}

fn mixes_in_any_order(launcher: &[&str], compiler: &str) {
    let directory = TempDir::new().unwrap();
    let program = with_mpi(compiler, &directory);
    for order in ["MSsm", "MSms", "SMsm", "SMms", "SsMmSs"] {
        let outcome = launch(launcher, &program).args([order]).run();
        assert_lines(&outcome.assert_success(), "both added up", 3);
    }
}

#[test]
fn open_mpi_and_openshmem_mix_in_any_order() {
    mixes_in_any_order(OPEN_MPI, "mpicc.openmpi");
}

#[test]
fn mpich_and_openshmem_mix_in_any_order() {
    mixes_in_any_order(HYDRA, "mpicc.mpich");
}

#[test]
fn mpich_and_openshmem_mix_in_any_order_under_slurm() {
    mixes_in_any_order(SLURM_PMI, "mpicc.mpich");
}

#[test]
fn a_first_start_after_mpich_has_finalized_is_explained() {
    let directory = TempDir::new().unwrap();
    let outcome = launch(HYDRA, &with_mpi("mpicc.mpich", &directory))
        .args(["MmSs"])
        .run();
    let is_explained = outcome
        .stderr
        .contains("MPI_Finalize has closed the connection");
    assert!(!outcome.status.success() && is_explained, "{outcome}");
}

#[test]
fn a_missing_pmix_library_is_named() {
    Process::new(Program::at("examples/hello.c").build())
        .env("PMIX_RANK", "0")
        .env("OXSHMEM_PMIX_LIBRARY", "./libpmix.so.2")
        .run()
        .assert_failure_saying(&["./libpmix.so.2", "OXSHMEM_PMIX_LIBRARY"]);
}

fn hand_over(launcher: &str, options: &[&str]) -> Process {
    cluster(&[built("oshrun")])
        .env("OXSHMEM_LAUNCHER", launcher)
        .args(options)
}

const REMOTE_LAUNCHERS: [(&str, &str); 2] = [("mpirun.openmpi", "pmix"), ("mpiexec.hydra", "pmi1")];

#[test]
fn a_job_that_is_handed_over_spans_the_hosts() {
    for (launcher, protocol) in REMOTE_LAUNCHERS {
        let outcome = hand_over(launcher, &["--hostfile", "hosts"])
            .file("hosts", "# two hosts\r\nnode1 slots=3\r\nnode2:2\r\n")
            .args([this_executable()])
            .args(EXCHANGE)
            .run()
            .assert_success();
        assert_lines(&outcome, &format!("{protocol} 5 [0, 1, 2]"), 3);
        assert_lines(&outcome, &format!("{protocol} 5 [3, 4]"), 2);
    }
}

#[test]
fn the_environment_and_arguments_survive_the_hand_over() {
    let text = "a 'b' \"c\";$d=e,f";
    for (launcher, _) in REMOTE_LAUNCHERS {
        let outcome = hand_over(launcher, &["-n", "4", "-host", "node1,node2", "-x"])
            .env("INHERITED", text)
            .args([&format!("GIVEN={text}"), "sh", "-c"])
            .args([r#"echo "$(uname -n)|$INHERITED|$GIVEN|$0""#, text])
            .run()
            .assert_success();
        for host in ["node1", "node2"] {
            assert_lines(&outcome, &[host, text, text, text].join("|"), 2);
        }
    }
}

#[test]
fn binding_survives_the_hand_over_even_with_more_pes_than_cores() {
    let pes = thread::available_parallelism().unwrap().get() + 1;
    for (launcher, _) in REMOTE_LAUNCHERS {
        let options = [
            "--bind-to",
            "hwthread",
            "--host",
            &format!("node1:{pes}"),
            "nproc",
        ];
        let outcome = hand_over(launcher, &options).run().assert_success();
        assert_eq!(outcome.stdout, "1\n".repeat(pes), "{outcome}");
    }
}

#[test]
fn parameters_survive_the_hand_over() {
    for (launcher, _) in REMOTE_LAUNCHERS {
        let outcome = hand_over(launcher, &["--host", "node2:2", "--tune", "tuning"])
            .file("tuning", "spml_shm_priorty = 1\n")
            .args(["--mca", "atomic_cpu_priorty", "1"])
            .args([Program::at("examples/hello.c").build()])
            .run()
            .assert_success();
        for misspelt in ["spml_shm_priorty", "atomic_cpu_priorty"] {
            assert_eq!(outcome.stderr.matches(misspelt).count(), 1, "{outcome}");
        }
    }
}

#[test]
fn a_job_is_handed_over_to_slurm() {
    // To `oshrun`, the rig's only Slurm node has to look like another host.
    let elsewhere = [
        "--slurm",
        "unshare",
        "--uts",
        "sh",
        "-c",
        r#"hostname login; exec "$@""#,
        "sh",
    ];
    let outcome = cluster(&elsewhere)
        .env("OXSHMEM_LAUNCHER", "srun")
        .args([built("oshrun")])
        .args(["--host", "head:3", "--timeout", "100"])
        .args([this_executable()])
        .args(EXCHANGE)
        .run();
    assert_lines(&outcome.assert_success(), "pmi1 3 [0, 1, 2]", 3);
}

#[test]
fn hosts_that_are_all_this_machine_need_no_launcher() {
    let outcome = hand_over("false", &["--host", "localhost:2,HEAD,127.0.0.1"])
        .args([this_executable()])
        .args(EXCHANGE)
        .run();
    assert_lines(&outcome.assert_success(), "oshrun 4 ", 4);
}

#[test]
fn without_a_launcher_oshrun_says_what_to_install() {
    cluster(&["env", "PATH=."])
        .args([built("oshrun")])
        .args(["--host", "node1", "/bin/true"])
        .run()
        .assert_failure_saying(&["openmpi-bin", "mpich"]);
}
