//! A right program is clean under the compiler's sanitizers, and a wrong one is still found out.

use oxshmem_tests::{Backend, Job, Process, Program, repository};

fn one_node_and_two() -> [Backend; 2] {
    // Old sanitizers fail where the kernel places mappings more randomly than they expect.
    let fixed = |backend: Backend| backend.wrap_pe(["setarch", "-R"]).divisor(200);
    let over_tcp = Backend::tcp();
    [Backend::default(), over_tcp.on_nodes("a a b")].map(fixed)
}

fn sanitized(backend: &Backend, name: &str, sanitizer: &str) -> Job {
    let program = Program::new(name).flags(&["-g", &format!("-fsanitize={sanitizer}")]);
    Job::on(backend, program.build(), 3)
}

#[test]
fn address_sanitizer_finds_no_leak_of_ours() {
    for backend in one_node_and_two() {
        for name in ["init_nests_and_repeats", "threads_run_collectives"] {
            sanitized(&backend, name, "address").assert_passes();
        }
    }
}

#[test]
fn address_sanitizer_finds_none_under_other_launchers() {
    let program = Program::at("examples/hello.c").flags(&["-fsanitize=address"]);
    let open_mpi = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"];
    for launcher in [&open_mpi[..], &["mpiexec.hydra"]] {
        Process::new(repository().join("tests/rigs/cluster/run"))
            .args(launcher)
            .args(["-n", "2", "setarch", "-R"])
            .args([program.build()])
            .run()
            .assert_success();
    }
}

#[test]
fn thread_sanitizer_reports_nothing_inside_the_library() {
    for backend in one_node_and_two() {
        for name in ["threads_add_exactly", "threads_run_collectives"] {
            sanitized(&backend, name, "thread").assert_passes();
        }
    }
}

#[test]
fn thread_sanitizer_knows_which_calls_order_threads() {
    for backend in one_node_and_two() {
        let job = |mode| sanitized(&backend, "sanitized/threads_hand_over", "thread").args([mode]);
        job("right").assert_passes();
        let outcome = job("global_exit").run().assert_success();
        // UCX's destructor does race with its own thread then.
        let is_ours = |sign| outcome.stderr.contains(sign);
        assert!(!is_ours("ignores") && !is_ours("oxshmem"), "{outcome}");
        let outcome = job("racy").run();
        assert!(outcome.stderr.contains("'private_count'"), "{outcome}");
    }
}
