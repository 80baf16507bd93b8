//! The Fortran API.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use oxshmem_tests::{Backend, Job, Process, built, repository};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fortran");
    let source = repository().join("tests/programs/fortran.F90");
    let oshfort = Process::new(built("oshfort")).args(["-ffree-line-length-none", "-w", "-o"]);
    oshfort.args([&program, &source]).run().assert_success();
    program
});

#[track_caller]
fn assert_passes(job: Job, pes: usize) {
    let outcome = job.run().assert_success();
    assert_eq!(outcome.stdout.matches("passed").count(), pes, "{outcome}");
}

#[test]
fn every_routine_gives_the_right_result() {
    for pes in 1..=3 {
        assert_passes(Job::new(&*PROGRAM, pes), pes);
    }
    assert_passes(Job::new(&*PROGRAM, 3).mca("shmem_check", "1"), 3);
    assert_passes(Job::on(&Backend::mock_nic("a b a"), &*PROGRAM, 3), 3);
}

#[test]
fn start_pes_finalizes_at_the_program_s_end() {
    assert_passes(Job::new(&*PROGRAM, 2).args(["start_pes"]), 2);
}

#[test]
fn a_job_is_ended_as_asked() {
    let run = |how| Job::new(&*PROGRAM, 2).args([how]).run();
    assert_eq!(run("exit").status.code(), Some(7));
    run("abort").assert_failure_saying(&["shpalloc", "-5 words"]);
    run("misaligned").assert_failure_saying(&["shmem_set_lock", "is misaligned"]);
}

#[test]
fn check_mode_sees_a_lock() {
    let job = Job::new(&*PROGRAM, 1).args(["relock"]);
    job.mca("shmem_check", "1")
        .run()
        .assert_failure_saying(&["already holds the lock"]);
}

#[test]
fn the_program_calls_every_routine() {
    let names = |file: &Path, which| {
        let nm = Process::new("nm")
            .args(["--dynamic", "--just-symbols", which])
            .args([file])
            .run();
        BTreeSet::from_iter(
            nm.stdout
                .lines()
                .filter(|it| it.ends_with('_') && !it.starts_with('_'))
                .map(String::from),
        )
    };
    let exported = names(&built("liboxshmem.so"), "--defined-only");
    assert!(exported.contains("shpalloc_"));
    assert_eq!(exported, names(&PROGRAM, "--undefined-only"));
}

#[test]
fn the_header_suits_fixed_form_and_has_c_s_constants() {
    let names = [
        "MAJOR_VERSION",
        "MINOR_VERSION",
        "MAX_NAME_LEN",
        "SYNC_VALUE",
        "CMP_EQ",
        "CMP_NE",
        "CMP_GT",
        "CMP_GE",
        "CMP_LT",
        "CMP_LE",
    ];
    let prints = String::from_iter(names.map(|name| format!("      print '(i0)', SHMEM_{name}\n")));
    let c = String::from_iter(names.map(|name| format!(r#"printf("%d\n", (int)SHMEM_{name});"#)));
    let script =
        r#""$0/oshfort" -Wall -Werror f.f; ./a.out >f; "$0/oshcc" c.c; ./a.out | diff - f"#;
    let shell = Process::new("sh").args(["-ec", script]).args([built("")]);
    let shell = shell.file(
        "f.f",
        format!("      include 'mpp/shmem.fh'\n{prints}      end\n"),
    );
    shell
        .file(
            "c.c",
            format!("#include <shmem.h>\n#include <stdio.h>\nint main(void) {{ {c} }}"),
        )
        .run()
        .assert_success();
}
