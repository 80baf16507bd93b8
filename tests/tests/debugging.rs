//! What a user is told about where a program went wrong.

use std::os::unix::process::ExitStatusExt;
use std::{fs, thread};

use oxshmem_tests::{Job, Outcome, Process, Program, repository};
use rustix::process::{Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

const SOURCE: &str = "tests/programs/launch/places.cpp";

fn program() -> std::path::PathBuf {
    Program::at(SOURCE).flags(&["-g", "-O0"]).build()
}

fn job(how: &str, pes: usize) -> Job {
    Job::new(program(), pes).args([how])
}

/// The place of the line with this mark.
fn at(mark: &str) -> String {
    let text = fs::read_to_string(repository().join(SOURCE)).unwrap();
    let line = text
        .lines()
        .position(|line| line.ends_with(&format!("// {mark}")));
    format!("places.cpp:{}", line.unwrap() + 1)
}

#[track_caller]
fn assert_line(outcome: &Outcome, words: &[&str]) {
    let is_there = outcome
        .stderr
        .lines()
        .any(|line| words.iter().all(|word| line.contains(word)));
    assert!(is_there, "no line has {words:?}\n{outcome}");
}

#[test]
fn a_crash_shows_its_lines_and_keeps_its_signal() {
    for (how, signal, function, marks) in [
        ("store", 11, "app::store", &["store", "call_store"][..]),
        ("library", 11, "main", &["library"]),
        ("overflow", 11, "app::recurse", &["recurse"]),
        ("double_free", 6, "main", &["double_free"]),
    ] {
        let outcome = job(how, 3).run();
        assert_eq!(outcome.status.code(), Some(128 + signal), "{outcome}");
        assert_line(&outcome, &["PE 2 was killed by"]);
        assert_line(&outcome, &[function, &at(marks[0])]);
        marks
            .iter()
            .for_each(|mark| assert_line(&outcome, &[&at(mark)]));
    }
}

#[test]
fn a_crash_with_no_launcher_does_too() {
    let outcome = Process::new(program()).args(["store"]).run();
    assert_eq!(outcome.status.signal(), Some(11), "{outcome}");
    assert_line(&outcome, &["app::store", &at("store")]);
}

#[test]
fn a_program_s_own_handler_stays() {
    let outcome = job("own_handler", 2).run();
    assert!(
        outcome.status.code() == Some(42) && !outcome.stderr.contains("app::store"),
        "{outcome}"
    );
}

#[track_caller]
fn assert_places(outcome: &Outcome) {
    assert_line(outcome, &["PEs 0,3: ", &at("polls")]);
    assert_line(outcome, &["PE 1: ", &at("fetches")]);
    assert_line(
        outcome,
        &["PEs 2,5: ", "in shmem_barrier_all", &at("barrier")],
    );
    assert_line(outcome, &["PE 4: not waiting", &at("sleeps")]);
}

#[test]
fn a_timeout_groups_the_pes_by_their_lines() {
    let outcome = job("hang", 6).options(["--timeout", "4"]).run();
    assert_eq!(outcome.status.code(), Some(124), "{outcome}");
    assert_places(&outcome);
}

#[test]
fn sigurg_shows_the_same_and_the_job_goes_on() {
    // The report releases the PEs.
    let script =
        r#"exec "$0" -n 6 "$1" hang 2> >(sed -n 'H;/PE 4/{g;p;q}' >&2; touch go; cat >&2)"#;
    let running = Process::new("bash")
        .args(["-c", script])
        .args([oxshmem_tests::built("oshrun"), program()])
        .spawn();
    running.wait_for_stdout(|text| text.matches("ready").count() == 6);
    // For the few instructions from there to their places.
    thread::sleep(std::time::Duration::from_secs(1));
    kill_process(running.pid(), Signal::URG).unwrap();
    assert_places(&running.wait().assert_success());
}

#[test]
fn check_mode_names_what_it_reordered_only_if_the_program_fails() {
    let run = |how| {
        job(how, 2)
            .mca("shmem_check", "1")
            .mca("shmem_check_seed", "1")
            .run()
    };
    let (data, flag) = (at("data"), at("flag"));
    assert_line(
        &run("unfenced"),
        &[
            "PE 0: shmem_long_p at",
            &format!("{data} took effect after shmem_long_atomic_set"),
            &flag,
            "shmem_fence",
        ],
    );
    assert_line(
        &run("unquiet"),
        &["shmem_long_get_nbi", &at("get"), "shmem_quiet"],
    );
    assert_eq!(run("wrapper").assert_success().stderr, "");
}

#[test]
fn a_trace_sees_past_a_wrapper_and_stays_small() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("t.json");
    job("wrapper", 2)
        .mca("shmem_trace", &file)
        .run()
        .assert_success();
    let text = fs::read(&file).unwrap();
    assert!(text.len() < 16 << 20, "{} bytes", text.len());
    let trace: Value = serde_json::from_slice(&text).unwrap();
    let spans = || {
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["ph"] == "X")
    };
    let calls: u64 = spans()
        .map(|it| it["args"]["calls"].as_u64().unwrap_or(1))
        .sum();
    assert_eq!(trace["otherData"]["calls"], calls);

    let report = fs::read_to_string(file.with_extension("html")).unwrap();
    for (mark, count) in [("first", "120000"), ("second", "60000")] {
        let has = |span: &Value, field: &str, mark| {
            span["args"][field]
                .as_str()
                .is_some_and(|it| it.contains(&at(mark)))
        };
        assert!(spans().any(|it| has(it, "at", "send") && has(it, "callers", mark)));
        assert!(
            report
                .split("<tr")
                .any(|row| row.contains(&at(mark)) && row.contains(count)),
            "{report}"
        );
    }
}
