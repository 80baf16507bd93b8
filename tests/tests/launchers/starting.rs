//! A launcher's processes become one job, or are refused.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Barrier, Mutex};
use std::thread;

use oxshmem_tests::{Outcome, Process, Program, built, from_conda};

use crate::{HYDRA, OPEN_MPI, SLURM_PMI, SLURM_PMIX, assert_lines, cluster, launch};

fn census() -> PathBuf {
    Program::new("launch/census").build()
}

#[track_caller]
fn assert_refused(outcome: Outcome, words: &str) {
    let is_refused = !outcome.status.success() && outcome.stderr.contains(words);
    assert!(is_refused, "{outcome}");
    assert_lines(&outcome, "1 PEs", 0);
}

#[test]
fn a_recent_hydra_s_placements_are_understood() {
    let Some(hydra) = from_conda("mpich/bin/mpiexec.hydra") else {
        return;
    };
    for (hosts, pes, nodes) in [
        ("node1", 1, &[1][..]),
        ("node1:3,node2:1", 4, &[3, 1]),
        ("node1,node2", 4, &[2, 2]),
    ] {
        let outcome = cluster(&[&hydra])
            .env("UCX_NET_DEVICES", "eth0")
            .args(["-hosts", hosts, "-n", &pes.to_string()])
            .args([census()])
            .run()
            .assert_success();
        for size in nodes {
            let count = nodes.iter().filter(|other| *other == size).sum();
            assert_lines(&outcome, &format!("{pes} PEs, {size} here"), count);
        }
    }
}

/// Serves PMI-1 to one process, and knows only what the processes put.
fn serve(mut socket: &UnixStream, store: &Mutex<BTreeMap<String, String>>, all: &Barrier) {
    for line in BufReader::new(socket).lines().map_while(Result::ok) {
        let fields = BTreeMap::from_iter(line.split(' ').filter_map(|it| it.split_once('=')));
        let reply = match fields["cmd"] {
            "init" => "response_to_init rc=0".into(),
            "get_maxes" => "maxes rc=0 vallen_max=1024".into(),
            "get_my_kvsname" => "my_kvsname rc=0 kvsname=job".into(),
            "put" => {
                let (key, value) = (fields["key"].into(), fields["value"].into());
                store.lock().unwrap().insert(key, value);
                "put_result rc=0".into()
            }
            "get" => match store.lock().unwrap().get(fields["key"]) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=-1".into(),
            },
            "barrier_in" => {
                all.wait();
                "barrier_out rc=0".into()
            }
            "finalize" => "finalize_ack rc=0".into(),
            _ => panic!("a PE sent {line}"),
        };
        socket
            .write_all(format!("cmd={reply}\n").as_bytes())
            .unwrap();
    }
}

#[test]
fn with_no_mapping_a_node_s_pes_still_share_memory() {
    static STORE: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    static ALL: Barrier = Barrier::new(3);
    let pes = [0, 1, 2].map(|rank| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        thread::spawn(move || serve(&ours, &STORE, &ALL));
        Command::new("sh")
            .args(["-c", r#"exec timeout 120 "$0" 9<&0 </dev/null"#])
            .arg(census())
            .envs([
                ("PMI_FD", "9"),
                ("PMI_SIZE", "3"),
                ("UCX_NET_DEVICES", "lo"),
            ])
            .env("PMI_RANK", rank.to_string())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .spawn()
    });
    for pe in pes {
        let output = pe.unwrap().wait_with_output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "3 PEs, 3 here\n");
    }
}

/// `inner` as the one task of `outer`.
fn nested(outer: &[&str], inner: &[&str]) -> Outcome {
    // Hydra fails if its input ends after its tasks have, and srun takes a while to pass that on.
    let task = ["-n", "1", "sh", "-c", r#"exec "$@" </dev/null"#, "sh"];
    launch(&[outer, &task, inner].concat(), &census()).run()
}

#[test]
fn the_inner_of_two_launchers_makes_the_job() {
    let hydra = ["mpiexec.hydra", "-launcher", "fork"];
    let oshrun = built("oshrun");
    let oshrun = [oshrun.to_str().unwrap()];
    for (outer, inner) in [
        (&oshrun[..], &hydra[..]),
        (HYDRA, &oshrun),
        (SLURM_PMIX, &hydra),
        (SLURM_PMI, &hydra),
        (HYDRA, OPEN_MPI),
    ] {
        assert_lines(&nested(outer, inner).assert_success(), "3 PEs, 3 here", 3);
    }
}

#[test]
fn hydra_s_port_is_refused() {
    let hydra = ["mpiexec.hydra", "-launcher", "fork", "-pmi-port"];
    assert_refused(launch(&hydra, &census()).run(), "without -pmi-port");
    assert_refused(nested(SLURM_PMIX, &hydra), "without -pmi-port");
}

#[test]
fn srun_without_pmi_is_refused_unless_separate_jobs_are_asked_for() {
    let srun = ["--slurm", "srun", "--mpi=none"];
    assert_refused(launch(&srun, &census()).run(), "srun --mpi=pmix");
    let apart = launch(&srun, &built("oshrun")).args(["-n", "1"]);
    assert_lines(&apart.args([census()]).run().assert_success(), "1 PEs", 3);
}

#[test]
fn a_launcher_that_only_shows_is_refused_if_it_started_several_processes() {
    for [rank, size] in [
        ["PMI_RANK", "PMI_SIZE"],
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
        ["FLUX_TASK_RANK", "FLUX_JOB_SIZE"],
    ] {
        let run = |count| Process::new(census()).env(rank, "0").env(size, count).run();
        assert_refused(run("2"), size);
        assert_lines(&run("1").assert_success(), "1 PEs", 1);
    }
}

#[test]
fn initializing_again_and_again_takes_no_more_memory() {
    let program = Program::new("launch/many_lives").build();
    // PMIx has two stores, and its later releases keep only the second.
    let with_store = |store| cluster(OPEN_MPI).env("PMIX_MCA_gds", store);
    for launcher in [cluster(OPEN_MPI), with_store("hash")] {
        let outcome = launcher.args(["-n", "3"]).args([&program]).run();
        assert_lines(&outcome.assert_success(), "PE ", 3);
    }
}

#[test]
fn a_job_runs_with_its_standard_streams_closed() {
    for closed in ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"] {
        // No PE's link has the number of a standard stream, and its output disturbs nothing.
        let script = format!(
            r#""$0" -n 2 sh -c '[ ${{OXSHMEM_OSHRUN_LINK%:*}} -gt 2 ] && echo >&2 && cat && "$0" && "$0" >>seen' "$1" {closed} && cat seen"#
        );
        let shell = Process::new("sh").args(["-c", &script]);
        let outcome = shell.args([built("oshrun"), census()]).run();
        let lines = if closed.contains(" >&-") || closed == ">&-" {
            2
        } else {
            4
        };
        assert_lines(&outcome.assert_success(), "2 PEs, 2 here", lines);
    }
}

#[test]
fn no_connection_takes_the_place_of_a_closed_stream() {
    let shell = cluster(HYDRA).args(["-n", "2", "sh", "-c", r#"exec "$0" <&- >&-"#]);
    shell.args([census()]).run().assert_success();
}
