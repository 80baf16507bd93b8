//! `oshrun` on one node.

use std::collections::BTreeSet;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use oxshmem_bootstrap::wire::LINK_VARIABLE;
use oxshmem_tests::{Backend, Job, Outcome, Process, Program, Running, built};
use rustix::process::{Signal, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity};

/// A job of shell scripts, in which `$0` is a working OpenSHMEM program.
fn script(pes: usize, text: &str) -> Job {
    let hello = Program::at("examples/hello.c").build();
    Job::new("bash", pes).args(["-c", text]).args([hello])
}

/// A script in which `$0` is `oshrun`.
fn shell(text: &str) -> Process {
    Process::new("bash")
        .args(["-c", text])
        .args([built("oshrun")])
}

fn ending(args: &[&str]) -> Job {
    Job::new(Program::new("launch/ending").build(), 4).args(args)
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Asserts the status, and that all of standard error is one line with the words and any
/// backtrace, or is empty.
#[track_caller]
fn assert_ends(outcome: &Outcome, status: i32, words: &[&str]) {
    let says_all = words.iter().all(|word| outcome.stderr.contains(word));
    let lines = usize::from(!words.is_empty()) + outcome.stderr.matches("\n    in ").count();
    assert!(
        outcome.status.code() == Some(status)
            && says_all
            && outcome.stderr.lines().count() == lines,
        "expected status {status} and {words:?}\n{outcome}"
    );
}

/// Asserts that all four PEs of `ending` printed their line, and that their processes end.
#[track_caller]
fn assert_gone_with_output_kept(outcome: &Outcome) {
    let processes = outcome
        .stdout
        .lines()
        .filter_map(|line| Some(line.split_once("process ")?.1));
    assert_eq!(processes.clone().count(), 4, "{outcome}");
    let deadline = Instant::now() + Duration::from_secs(20);
    for process in processes {
        // A zombie, which only waits for init, has no executable.
        while fs::read_link(format!("/proc/{process}/exe")).is_ok() {
            assert!(
                Instant::now() < deadline,
                "process {process} is left\n{outcome}"
            );
            sleep(Duration::from_millis(5));
        }
    }
}

/// Four PEs that hang, each under a shell that does not `exec` it.
fn hanging_under_wrappers() -> Running {
    let wrapped = Backend::default().wrap_pe(["sh", "-c", r#""$@"; true"#, "sh"]);
    let job = Job::on(&wrapped, Program::new("launch/ending").build(), 4);
    let running = job.args(["hang"]).process().spawn();
    running.wait_for_stdout(|text| text.lines().count() == 4);
    running
}

#[test]
fn open_mpi_s_spellings_work_and_the_program_s_arguments_are_its_own() {
    let outcome = shell(
        r#"B=b "$0" -np 2 -oversubscribe --allow-run-as-root -mca spml_shm_priority -1 -bind-to NONE \
           -host localhost -x A=a=-np -x B sh -c 'echo $OXSHMEM_PE/$OXSHMEM_NPES $A $B "$@"' - -np --mca"#,
    )
    .run();
    assert_eq!(
        sorted(&outcome.stdout),
        ["0/2 a=-np b -np --mca", "1/2 a=-np b -np --mca"],
        "{outcome}"
    );
}

#[test]
fn wrong_options_are_named() {
    for (options, word) in [
        (["-n", "0"], "'0'"),
        (["--timeout", "soon"], "'soon'"),
        (["--bind-to", "rack"], "'rack'"),
        (["-x", "=1"], "names no variable"),
        (["--hostfile", "absent"], "absent"),
        (["--host", "localhost:many"], "\"many\""),
        (["-n", "4000000"], "ulimit -Hn"),
        (["-n", "4000000000"], "too many"),
        (["--map-by", "rack"], "'rack'"),
        (["--map-by", "core:PE=9999"], "PE=9999"),
        (["-ppn", "0"], "'0'"),
        (["-wdir", "absent"], "absent is not a directory"),
        (
            ["--output-filename", "/proc/absent"],
            "cannot write in /proc/absent",
        ),
        (["--gdb", "9999"], "no PE 9999"),
    ] {
        let oshrun = Process::new(built("oshrun")).args(options).args(["true"]);
        oshrun.run().assert_failure_saying(&[word]);
    }
}

#[test]
fn an_unknown_option_is_not_offered_as_a_program() {
    let oshrun = Process::new(built("oshrun")).args(["--rank-by", "core", "true"]);
    let outcome = oshrun.run();
    assert!(!outcome.stderr.contains("-- --rank-by"), "{outcome}");
    outcome.assert_failure_saying(&["unexpected", "--rank-by"]);
}

#[test]
fn a_program_that_cannot_run_is_reported_once() {
    assert_ends(
        &Job::new("./absent", 4).run(),
        127,
        &["./absent", "No such file"],
    );
    let text = Job::new("./text", 4).process().file("text", "");
    assert_ends(&text.run(), 126, &["./text", "not an executable"]);
}

#[test]
fn a_program_is_also_looked_for_in_the_working_directory() {
    let outcome = shell(r#"cp /bin/echo a.out; "$0" -n 1 a.out found"#).run();
    assert_eq!(outcome.stdout, "found\n", "{outcome}");
}

#[test]
fn parameters_reach_the_pes_and_a_warning_is_shown_once() {
    let job = || script(3, r#"cd /; "$0""#);
    assert_ends(
        &job().mca("spml_shm_priorty", "1").run(),
        0,
        &["spml_shm_priorty"],
    );
    let tuned = job().options(["--tune", "tuning"]).process();
    assert_ends(
        &tuned.file("tuning", "spml_shm_priorty = 1").run(),
        0,
        &["spml_shm_priorty"],
    );
}

#[test]
fn only_the_given_cpus_are_shared_out_and_evenly() {
    let allowed = sched_getaffinity(None).unwrap();
    let allowed = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)));
    let cpus_of = |given: &[usize], pes| {
        let list = Vec::from_iter(given.iter().map(usize::to_string)).join(",");
        let backend = Backend::default().wrap_job(["taskset", "-c", &list]);
        let job = Job::on(&backend, "awk", pes);
        let outcome = job
            .args(["/Cpus_allowed_list/ { print $2 }", "/proc/self/status"])
            .run();
        let mut cpus = Vec::from_iter(
            outcome
                .stdout
                .lines()
                .map(|cpu| cpu.parse::<usize>().unwrap()),
        );
        cpus.sort_unstable();
        cpus
    };
    let last = allowed[allowed.len() - 1];
    assert_eq!(cpus_of(&[last], 2), [last, last]);
    assert_eq!(
        cpus_of(&[allowed[0], last], 4),
        [allowed[0], allowed[0], last, last]
    );
    let alone = shell(r#"[ "$("$0" -n 1 nproc)" = "$(nproc)" ]"#);
    alone.run().assert_success();
}

#[test]
fn only_pe_0_reads_standard_input() {
    let outcome = script(3, "echo $OXSHMEM_PE:$(cat)")
        .process()
        .stdin("text")
        .run();
    assert_eq!(sorted(&outcome.stdout), ["0:text", "1:", "2:"], "{outcome}");
}

#[test]
fn on_a_terminal_pe_0_reads_it_and_output_is_a_terminal_too() {
    let outcome = shell(r#"script -qec "$0 -n 2 sh pe" /dev/null"#)
        .file("pe", "read -r line; [ -t 1 ] && echo $OXSHMEM_PE:$line")
        .stdin("text\n")
        .run();
    assert_eq!(
        sorted(&outcome.stdout),
        ["0:text", "1:", "text"],
        "{outcome}"
    );
}

#[test]
fn lines_stay_whole_however_they_are_written() {
    let outcome = script(
        4,
        r#"p=$OXSHMEM_PE
           for _ in {1..200}; do printf $p; printf $p; echo $p; printf $p >&2; echo $p >&2; done
           for _ in 1 2; do head -c 300000 /dev/zero | tr '\0' $p; echo; done"#,
    )
    .run();
    let is_whole = |line: &str, lengths: &[usize]| {
        lengths.contains(&line.len()) && BTreeSet::from_iter(line.bytes()).len() == 1
    };
    assert_eq!(
        outcome
            .stdout
            .lines()
            .filter(|line| is_whole(line, &[3, 300_000]))
            .count(),
        808
    );
    assert_eq!(
        outcome
            .stderr
            .lines()
            .filter(|line| is_whole(line, &[2]))
            .count(),
        800
    );
}

#[test]
fn an_endless_line_takes_little_memory() {
    let outcome = shell(
        r#""$0" -n 2 sh -c 'head -c 100M /dev/zero; grep VmHWM /proc/$PPID/status >&2' | wc -c"#,
    )
    .run();
    let bytes: usize = outcome.stdout.trim().parse().unwrap();
    let peak = outcome
        .stderr
        .split_whitespace()
        .filter_map(|word| word.parse::<u32>().ok())
        .max();
    assert!(bytes >= 200 << 20 && peak.unwrap() < 20_000, "{outcome}");
}

#[test]
fn a_prompt_is_shown_before_its_line_ends() {
    let running = script(1, "printf 'how many? '; sleep 600")
        .process()
        .spawn();
    running.wait_for_stdout(|text| text == "how many? ");
}

#[test]
fn output_that_cannot_be_written_ends_the_job() {
    assert_ends(
        &shell(r#"set -o pipefail; "$0" -n 2 yes | head -1"#).run(),
        141,
        &[],
    );
    assert_ends(
        &shell(r#""$0" -n 1 echo lost >/dev/full"#).run(),
        1,
        &["No space left"],
    );
}

#[test]
fn a_reader_that_is_stuck_does_not_keep_a_failed_job_alive() {
    // The reader starts only once PE 0, which is blocked on it, has been told to end.
    let outcome = shell(r#"mkfifo ended; "$0" -n 2 sh pe | { cat ended; cat >/dev/null; }"#)
        .file(
            "pe",
            "[ $OXSHMEM_PE = 0 ] || { until [ -e ready ]; do sleep 0.1; done; sleep 0.2; exit 3; }
             exec 9>ended; touch ready; exec yes",
        )
        .run();
    assert_ends(&outcome, 0, &["PE 1", "status 3"]);
}

#[test]
fn a_global_exit_ends_all_but_lets_the_caller_finish() {
    for status in [0, 7] {
        let outcome = ending(&["global_exit", &status.to_string()]).run();
        assert_ends(&outcome, status, &[]);
        assert!(outcome.stdout.contains("handler finished"), "{outcome}");
        assert_gone_with_output_kept(&outcome);
    }
}

#[test]
fn the_first_pe_to_fail_is_named_and_no_other() {
    for (args, status, words) in [
        (["signal", "11"], 139, ["PE 1", "SIGSEGV"]),
        (["signal", "9"], 137, ["PE 1", "SIGKILL"]),
        (["exit", "5"], 5, ["PE 1", "status 5"]),
        (["misuse", "0"], 1, ["PE 1", "shmem_long_p"]),
        (["exit", "0"], 1, ["PE 1", "shmem_finalize"]),
    ] {
        let outcome = ending(&args).run();
        assert_ends(&outcome, status, &words);
        assert_gone_with_output_kept(&outcome);
    }
}

#[test]
fn a_pe_that_ignores_sigterm_is_killed() {
    let outcome = script(
        2,
        "[ $OXSHMEM_PE = 0 ] || { until [ -e ready ]; do sleep 0.01; done; exit 3; }
         trap '' TERM; touch ready; sleep 600",
    );
    assert_ends(&outcome.run(), 3, &["PE 1", "status 3"]);
}

#[test]
fn a_status_after_finalize_lets_the_others_finish() {
    let outcome = ending(&["after_finalize", "6"]).run();
    assert_ends(&outcome, 6, &[]);
    assert_eq!(
        outcome.stdout.matches("handler finished").count(),
        3,
        "{outcome}"
    );
}

#[test]
fn a_pe_that_never_joins_does_not_hang_the_others() {
    let outcome = script(3, r#"[ $OXSHMEM_PE = 2 ] || exec "$0""#).run();
    assert_ends(&outcome, 1, &["PE 2", "before shmem_init"]);
}

#[test]
fn a_signal_to_oshrun_leaves_no_process() {
    for (signal, name) in [
        (Signal::INT, "SIGINT"),
        (Signal::TERM, "SIGTERM"),
        (Signal::KILL, ""),
    ] {
        let running = hanging_under_wrappers();
        kill_process(running.pid(), signal).unwrap();
        let outcome = running.wait();
        if signal != Signal::KILL {
            assert_ends(&outcome, 128 + signal.as_raw(), &[name]);
        }
        assert_gone_with_output_kept(&outcome);
    }
}

#[test]
fn a_user_signal_is_passed_on() {
    let job = script(
        2,
        "trap 'echo got it; exit' USR1; echo ready; sleep 600 >&- 2>&- & wait",
    );
    let running = job.process().spawn();
    running.wait_for_stdout(|text| text == "ready\nready\n");
    kill_process(running.pid(), Signal::USR1).unwrap();
    assert_eq!(running.wait().stdout.matches("got it").count(), 2);
}

#[test]
fn the_pes_stop_and_continue_with_oshrun() {
    let running = script(1, "echo $$; exec sleep 600").process().spawn();
    let pe = running.wait_for_stdout(|text| text.ends_with('\n'));
    let is_stopped = |process: &str| {
        let status = fs::read_to_string(format!("/proc/{process}/status"));
        status.unwrap().contains("(stopped)")
    };
    let processes = [pe.trim(), &running.pid().to_string()];
    for (signal, stopped) in [(Signal::TSTP, true), (Signal::CONT, false)] {
        kill_process(running.pid(), signal).unwrap();
        running.wait_for_stdout(|_| processes.map(is_stopped) == [stopped; 2]);
    }
}

#[test]
fn a_timeout_says_what_each_pe_was_doing() {
    let outcome = ending(&["hang"]).options(["--timeout", "2"]).run();
    assert_eq!(outcome.status.code(), Some(124), "{outcome}");
    assert_gone_with_output_kept(&outcome);
    outcome
        .assert_failure_saying(&["PEs 0,3: waiting in shmem_barrier_all"])
        .assert_failure_saying(&["PEs 1-2: not waiting"]);
}

#[test]
fn oshrun_raises_the_descriptor_limit_for_itself_alone() {
    let outcome = shell(r#"ulimit -Sn 64; "$0" -n 40 bash -c 'ulimit -Sn'"#).run();
    assert_eq!(outcome.stdout, "64\n".repeat(40), "{outcome}");
}

#[test]
fn a_wrapper_may_run_one_program_after_another() {
    let once = script(2, r#""$0""#).run().assert_success();
    let twice = script(2, r#""$0" && "$0""#).run().assert_success();
    assert_eq!(sorted(&twice.stdout), sorted(&once.stdout.repeat(2)));
}

#[test]
fn junk_on_the_link_is_dropped() {
    let junk = format!(
        r#"for junk in text '\5\1\1x' '\377'; do printf $junk >&${{{LINK_VARIABLE}%:*}}; done; "$0""#
    );
    assert_ends(&script(2, &junk).run(), 0, &[]);
}

#[test]
fn a_program_of_another_protocol_version_is_explained() {
    let hello = format!(r"printf '\0\177' >&${{{LINK_VARIABLE}%:*}}; sleep 600");
    assert_ends(
        &script(2, &hello).run(),
        1,
        &["version 127", "use the oshrun"],
    );
}

#[test]
fn a_link_that_a_wrapper_replaced_is_explained() {
    let replace = format!(r#"eval "exec ${{{LINK_VARIABLE}%:*}}</dev/null"; "$0""#);
    script(1, &replace)
        .run()
        .assert_failure_saying(&[LINK_VARIABLE, "leave inherited descriptors"]);
}
