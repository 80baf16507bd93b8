//! Options that mean the same on one node and when the job is handed over.

use oxshmem_tests::{Outcome, Process, Program, built};

use crate::{HYDRA, OPEN_MPI, assert_lines, cluster};

/// Runs a script in which `oshrun` has 2 slots: here, and then elsewhere through each launcher.
fn everywhere(script: &str, check: impl Fn(Outcome)) {
    let script = format!(r#"oshrun() {{ "$0" -H "$HOSTS" "$@"; }}; {script}"#);
    for (hosts, launcher) in [
        ("head:2", "false"),
        ("node1,node2", OPEN_MPI[0]),
        ("node1,node2", HYDRA[0]),
    ] {
        let shell = cluster(&["sh", "-ec", &script])
            .args([built("oshrun"), Program::new("launch/census").build()]);
        check(
            shell
                .env("HOSTS", hosts)
                .env("OXSHMEM_LAUNCHER", launcher)
                .run()
                .assert_success(),
        );
    }
}

#[track_caller]
fn assert_same_lines(text: &str, expected: &[&str]) {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    assert_eq!(lines, expected);
}

const SPEAK: &str = "sh -c 'echo out; echo err >&2'";

#[test]
fn lines_are_labelled() {
    everywhere(
        &format!("oshrun --tag-output {SPEAK}; oshrun -l {SPEAK}"),
        |outcome| {
            assert_same_lines(
                &outcome.stdout,
                &[
                    "[0] out",
                    "[1,0]<stdout>:out",
                    "[1,1]<stdout>:out",
                    "[1] out",
                ],
            );
            assert_same_lines(
                &outcome.stderr,
                &[
                    "[0] err",
                    "[1,0]<stderr>:err",
                    "[1,1]<stderr>:err",
                    "[1] err",
                ],
            );
        },
    );
}

#[test]
fn output_goes_to_the_files_that_mpirun_makes() {
    let list = "cd logs; grep -r .";
    let script = format!(
        "{} -n 2 --output-filename logs {SPEAK} >/dev/null; {list} | sort",
        OPEN_MPI.join(" ")
    );
    let judge = cluster(&["sh", "-ec", &script]).run().assert_success();
    everywhere(
        &format!("oshrun --output-filename logs:nocopy {SPEAK}; {list}"),
        |outcome| {
            assert_same_lines(&outcome.stdout, &Vec::from_iter(judge.stdout.lines()));
        },
    );
}

#[test]
fn each_program_has_its_own_arguments_variables_and_directory() {
    let show = r#"sh -c 'echo "$OXSHMEM_PE/$OXSHMEM_NPES $0 $ALL [$OWN] $(ls)"'"#;
    let script = format!(
        "mkdir a b; touch a/x b/y; oshrun -genv ALL 1 -n 1 -env OWN 2 -wdir a {show} : : -n 1 -wdir b {show} ''"
    );
    everywhere(&script, |outcome| {
        assert_same_lines(&outcome.stdout, &["0/2 : 1 [2] x", "1/2  1 [] y"])
    });
}

#[test]
fn several_programs_make_one_job() {
    everywhere(r#"oshrun -n 1 "$1" : -n 1 nice "$1""#, |outcome| {
        assert_lines(&outcome, "2 PEs", 2)
    });
}

#[test]
fn the_reported_binding_is_the_one_in_force() {
    everywhere(
        "oshrun --report-bindings --bind-to hwthread sh -c 'echo $OXSHMEM_PE $(uname -n) $(taskset -cp $$)'",
        |outcome| {
            assert_eq!(outcome.stdout.lines().count(), 2, "{outcome}");
            for words in outcome
                .stdout
                .lines()
                .map(|line| Vec::from_iter(line.split(' ')))
            {
                let report = format!(
                    "PE {} on {} has CPUs {} (",
                    words[0],
                    words[1],
                    words[words.len() - 1]
                );
                assert!(outcome.stderr.contains(&report), "{outcome}");
            }
        },
    );
}

#[test]
fn ctrl_c_in_the_debugger_leaves_the_job_running() {
    // `script` gives them a terminal. Each key waits for what it answers.
    let session = r#"
        await() { until grep -q "$1" log 2>/dev/null; do sleep 0.05; done; }
        echo 'echo waiting $OXSHMEM_PE; until [ -e go ]; do :; done; exec "$CENSUS"' >pe
        { await '(gdb)'; echo run; await 'waiting 1'; printf '\003'; await 'SIGINT'; touch go
          echo continue; await 'exited normally'; echo quit; await 'status'
        } | script -qfc '"$OSHRUN" -n 2 --gdb 1 sh pe; echo status $?' log"#;
    let shell = Process::new("sh")
        .args(["-c", session])
        .env("OSHRUN", built("oshrun"));
    let outcome = shell
        .env("CENSUS", Program::new("launch/census").build())
        .env("TERM", "dumb")
        .env("SHELL", "/bin/sh")
        .run();
    assert_eq!(
        outcome.stdout.matches("2 PEs, 2 here").count(),
        2,
        "{outcome}"
    );
    assert_lines(&outcome, "status 0", 1);
}
