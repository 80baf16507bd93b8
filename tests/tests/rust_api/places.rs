//! Check mode and traces name the Rust program's own lines.

use std::fs;

use oxshmem_tests::{Job, Process, built};
use tempfile::TempDir;

const PROGRAM: &str = "fn main() {
    oxshmem::run(|job| {
        let word = job.cell(0u64).unwrap();
        (0..2).for_each(|_| {
            job.store(&word, 1, 9);
        });
    });
}
";

#[test]
fn a_report_and_a_trace_give_the_line() {
    let scratch = TempDir::new().unwrap();
    let [source, program, trace] =
        ["wrong.rs", "wrong", "t.json"].map(|it| scratch.path().join(it));
    fs::write(&source, PROGRAM).unwrap();
    for level in ["-Copt-level=0", "-Copt-level=2"] {
        // `rustc` is beside Cargo. Going through Cargo would compile the runtime again.
        Process::new(std::path::Path::new(env!("CARGO")).with_file_name("rustc"))
            .args(["--edition=2024", "-g", level, "--extern"])
            .args([format!("oxshmem={}", built("liboxshmem.rlib").display())])
            .args([format!("-Ldependency={}", built("deps").display())])
            .args([&source, &"-o".into(), &program])
            .run()
            .assert_success();
        let job = Job::new(&program, 1).mca("shmem_check", "1");
        let outcome = job.mca("shmem_trace", &trace).run();
        outcome.assert_failure_saying(&["Context::store", "wrong.rs:5"]);
        let timeline = fs::read_to_string(&trace).unwrap();
        for place in ["wrong.rs:3", "wrong.rs:5", "wrong::main"] {
            assert!(timeline.contains(place), "{place} in {timeline}");
        }
    }
}
