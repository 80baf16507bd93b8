//! `shmem_trace`: what the timeline and the report hold, and that every ending leaves them.

use std::fs;
use std::path::PathBuf;

use oxshmem_tests::{Backend, Job, Process, Program, built, repository};
use serde_json::{Value, json};
use tempfile::TempDir;

const VARIABLE: &str = "OXSHMEM_MCA_shmem_trace";
const HOSTILE_PLACE: &str = r#"/</script><script>alert("&'\").c:7"#;

struct Trace(TempDir);

impl Trace {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("run.json")
    }

    fn job(&self, pes: usize, args: &[&str]) -> Job {
        let job = Job::new(ring(), pes).args(args);
        job.mca("shmem_trace", self.file())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn timeline(&self) -> Value {
        serde_json::from_str(&self.read("run.json")).unwrap()
    }

    #[track_caller]
    fn assert_files(&self, expected: &[&str]) {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name()));
        names.sort();
        assert_eq!(names, expected);
    }

    /// Each PE's `rounds` puts of `ring.c` are on the timeline, and nothing else is left.
    #[track_caller]
    fn assert_ring(&self, pes: usize, rounds: usize) {
        let timeline = self.timeline();
        for pe in 0..pes {
            let puts = events(&timeline, pe, "shmem_putmem");
            assert_eq!(puts.len(), rounds, "PE {pe}");
            for args in puts.iter().map(|put| &put["args"]) {
                assert_eq!(
                    (&args["pe"], &args["bytes"]),
                    (&json!((pe + 1) % pes), &json!(1024))
                );
                assert_eq!(args["at"], HOSTILE_PLACE);
            }
        }
        self.assert_files(&["run.html", "run.json"]);
    }
}

fn ring() -> PathBuf {
    Program::new("trace/ring").flags(&["-g"]).build()
}

fn events<'a>(timeline: &'a Value, pe: usize, routine: &str) -> Vec<&'a Value> {
    let all = timeline["traceEvents"].as_array().unwrap().iter();
    Vec::from_iter(all.filter(|event| event["pid"] == pe + 1 && event["name"] == routine))
}

fn cluster(command: &[&str]) -> Process {
    Process::new(repository().join("tests/rigs/cluster/run")).args(command)
}

#[test]
fn a_job_leaves_one_timeline_and_a_report() {
    let trace = Trace::new();
    trace.job(3, &["10"]).assert_passes();
    trace.assert_ring(3, 10);
    let about = json!({
        "generator": "oxshmem", "format": 1, "version": env!("CARGO_PKG_VERSION"),
        "pes": 3, "recorded_pes": 3, "finalized_pes": 3, "calls": 93, "dropped_calls": 0,
    });
    assert_eq!(trace.timeline()["otherData"], about);
    let report = trace.read("run.html");
    for traffic in ["0 → 1: 10.0 KiB", "1 → 0: 80 B", "2 → 0: 20\""] {
        assert!(report.contains(traffic), "{traffic}\n{report}");
    }
    assert!(!report.contains("0 → 2"));
    assert!(report.contains("<th>1.0 KiB<td>30<td>0<td>0"), "{report}");
}

#[test]
fn no_pe_is_shown_leaving_a_barrier_before_another_enters_it() {
    let trace = Trace::new();
    trace.job(2, &["50"]).assert_passes();
    let timeline = trace.timeline();
    let [first, second] = [0, 1].map(|pe| events(&timeline, pe, "shmem_barrier_all"));
    assert_eq!((first.len(), second.len()), (50, 50));
    let time = |event: &Value, field: &str| event[field].as_f64().unwrap();
    for (a, b) in first.into_iter().zip(second) {
        let overlaps = |a, b| time(a, "ts") + time(a, "dur") >= time(b, "ts");
        assert!(overlaps(a, b) && overlaps(b, a), "{a} {b}");
    }
}

#[test]
fn the_program_s_names_stay_text() {
    // The file's name is in the debug information, and the function's in the symbol table.
    let plain = Program::new("trace/ring").build();
    for (program, name) in [(ring(), "script"), (plain, "img src=x")] {
        let trace = Trace::new();
        let job = Job::new(program, 2).args(["1"]);
        job.mca("shmem_trace", trace.file()).assert_passes();
        let report = trace.read("run.html");
        assert!(report.contains(&format!("&lt;{name}")), "{report}");
        assert!(!report.contains(&format!("<{name}")), "{report}");
        assert!(trace.timeline().to_string().contains(name));
    }
}

#[test]
fn the_oldest_calls_are_dropped_and_still_counted() {
    let trace = Trace::new();
    let job = trace.job(2, &["100"]).mca("shmem_trace_size", "400");
    let outcome = job.run();
    outcome.assert_success_saying(&["oldest 582 of 602 calls", "shmem_trace_size"]);
    let timeline = trace.timeline();
    assert_eq!(events(&timeline, 1, "shmem_putmem").len(), 3);
    assert_eq!(events(&timeline, 1, "shmem_finalize").len(), 1);
    assert!(trace.read("run.html").contains("0 → 1: 100.0 KiB"));
}

#[test]
fn a_file_that_cannot_grow_drops_calls_and_the_job_goes_on() {
    let trace = Trace::new();
    let script = r#"mount -t tmpfs -o size=600k tmpfs "$0.parts" && exec "$@""#;
    let file = trace.file().display().to_string();
    fs::create_dir(format!("{file}.parts")).unwrap();
    let small = Backend::default().wrap_job(["unshare", "-rm", "sh", "-c", script, &file]);
    let job = Job::on(&small, ring(), 1).args(["5000"]);
    let outcome = job.mca("shmem_trace", &file).run();
    outcome.assert_success_saying(&["oldest", "of 15001 calls"]);
}

#[test]
fn each_thread_has_its_own_track_and_every_call_is_on_one() {
    let trace = Trace::new();
    trace.job(2, &["0", "threads"]).assert_passes();
    let mut calls = std::collections::BTreeMap::new();
    for get in events(&trace.timeline(), 1, "shmem_long_g") {
        let track = calls.entry(get["tid"].as_u64()).or_insert(0);
        *track += get["args"]["calls"].as_u64().unwrap_or(1);
    }
    assert_eq!(Vec::from_iter(calls.into_values()), [1000, 1000]);
}

#[test]
fn a_killed_pe_s_calls_are_kept() {
    let trace = Trace::new();
    let outcome = trace.job(3, &["10", "kill"]).run();
    assert_eq!(outcome.status.code(), Some(137), "{outcome}");
    outcome.assert_failure_saying(&["3 of 3 PEs did not finalize"]);
    trace.assert_ring(3, 10);
}

#[test]
fn a_job_that_hangs_shows_the_calls_that_never_returned() {
    let trace = Trace::new();
    let job = Job::new(Program::new("launch/stuck").build(), 4).options(["--timeout", "3"]);
    job.mca("shmem_trace", trace.file()).run();
    assert_eq!(events(&trace.timeline(), 1, "shmem_set_lock")[0]["ph"], "B");
    let report = trace.read("run.html");
    let (_, rest) = report.split_once("never returned").unwrap();
    let (section, _) = rest.split_once("</section>").unwrap();
    // With no debug information, the symbol table still names the function.
    assert!(
        section.contains(r#"wait_until<td class="name">main"#),
        "{section}"
    );
}

#[test]
fn each_initialization_has_a_trace() {
    let trace = Trace::new();
    trace.job(2, &["1", "again"]).assert_passes();
    trace.assert_files(&["run.2.html", "run.2.json", "run.html", "run.json"]);
}

#[test]
fn a_file_that_cannot_be_written_stops_start_up() {
    let job = Job::new(ring(), 2).mca("shmem_trace", "absent/run.json");
    let words = ["shmem_trace", "absent/run.json", "No such file"];
    job.run().assert_failure_saying(&words);
}

#[test]
fn other_launchers_and_none_leave_the_same_trace() {
    let open_mpi = [
        "mpirun.openmpi",
        "--allow-run-as-root",
        "--oversubscribe",
        "-n",
        "2",
    ];
    for (launcher, pes) in [
        (&open_mpi[..], 2),
        (&["mpiexec.hydra", "-n", "2"], 2),
        (&[], 1),
    ] {
        let trace = Trace::new();
        let process = cluster(launcher).args([ring()]).args(["5"]);
        process.env(VARIABLE, trace.file()).run().assert_success();
        trace.assert_ring(pes, 5);
    }
}

#[test]
fn oshtrace_merges_what_a_failed_job_left_and_ignores_older_parts() {
    let trace = Trace::new();
    for (pes, rounds) in [("3", "9"), ("2", "5")] {
        let process = cluster(&["mpiexec.hydra", "-n", pes]).args([ring()]);
        let process = process.args([rounds, "kill"]).env(VARIABLE, trace.file());
        assert!(!process.run().status.success());
    }
    assert!(trace.timeline().to_string().contains("run oshtrace"));
    let oshtrace = || Process::new(built("oshtrace")).args([trace.file()]);
    oshtrace().args(["--clean"]).run().assert_success();
    trace.assert_ring(2, 5);
    oshtrace().run().assert_failure_saying(&["run.json.parts"]);
}

#[test]
fn hosts_need_not_share_a_file_system() {
    let (trace, rig) = (Trace::new(), repository().join("tests/rigs/cluster"));
    // Each PE but the first sees an empty directory of its own there.
    let hide = r#"[ "$PMI_RANK" = 0 ] || mount -t tmpfs tmpfs "$0" && exec "$@""#;
    let process = cluster(&["mpiexec.hydra", "-hosts", "node1,node2,node3", "-n", "3"])
        .args(["unshare", "-m", "sh", "-c", hide])
        .args([trace.0.path(), &ring()])
        .args(["100"])
        .env("HYDRA_LAUNCHER", "rsh")
        .env("HYDRA_LAUNCHER_EXEC", rig.join("rsh"))
        .env("UCX_TLS", "tcp")
        .env("UCX_NET_DEVICES", "eth0");
    process.env(VARIABLE, trace.file()).run().assert_success();
    trace.assert_ring(3, 100);
    assert!(trace.read("run.json").contains("PE 2 on node3"));
}
