//! The example applications, in C and in Rust. Each checks its own answer.

use std::path::PathBuf;

use oxshmem_tests::{Backend, Job, Program, built};

fn in_both_languages(name: &str) -> [PathBuf; 2] {
    let in_c = Program::at(format!("examples/{name}.c")).flags(&["-O2", "-lm"]);
    [in_c.build(), built(&format!("examples/{name}"))]
}

/// Returns what it prints at 3 PEs.
fn is_correct_everywhere(name: &str, size: &str) -> [String; 2] {
    let (plain, checked) = (
        Backend::default(),
        Backend::default().mca("shmem_check", "1"),
    );
    let network = Backend::tcp().mca("spml", "ofi");
    in_both_languages(name).map(|program| {
        let run = |(backend, pes)| {
            let outcome = Job::on(backend, &program, pes)
                .args([size])
                .run()
                .assert_success();
            assert!(outcome.stdout.ends_with(" correct\n"), "{outcome}");
            outcome.stdout
        };
        let [.., last] = [(&plain, 1), (&plain, 7), (&network, 2), (&checked, 3)].map(run);
        last
    })
}

#[test]
fn heat() {
    is_correct_everywhere("heat", "");
}

#[test]
fn gups() {
    is_correct_everywhere("gups", "3000");
}

#[test]
fn sort() {
    is_correct_everywhere("sort", "10001");
}

#[test]
fn work_queue() {
    for output in is_correct_everywhere("work_queue", "10000") {
        assert!(output.starts_with("1229 primes below 10000"), "{output}");
    }
}

#[test]
fn hello_says_the_same_in_both() {
    let [in_c, in_rust] = in_both_languages("hello").map(|program| {
        let outcome = Job::new(program, 3).run().assert_success();
        let mut lines = Vec::from_iter(outcome.stdout.lines().map(String::from));
        lines.sort();
        lines
    });
    assert_eq!((in_rust.len(), in_rust), (3, in_c));
}
