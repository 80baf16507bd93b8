//! What is promised of jobs on one node, beyond the suite.

use oxshmem_tests::{Backend, Job, Outcome, Process, Program};

#[test]
fn sixty_four_pes_use_every_family() {
    let program = Program::new("every_family").build();
    for backend in [Backend::default(), Backend::indirect()] {
        Job::on(&backend, &program, 64).assert_passes();
    }
}

#[test]
fn a_program_started_alone_is_one_pe() {
    let outcome = Process::new(Program::new("every_family").build())
        .run()
        .assert_success();
    assert_eq!(outcome.stdout, "PE 0 passed\n");
    assert_eq!(outcome.stderr, "");
}

#[test]
fn every_peer_has_a_pointer() {
    let program = Program::new("queries_describe_the_job").build();
    Job::new(program, 3)
        .env("TEST_EXPECT_POINTERS", "1")
        .assert_passes();
}

#[test]
fn untouched_variables_cost_nothing() {
    Job::new(Program::new("untouched_variables_cost_nothing").build(), 2).assert_passes();
}

#[test]
fn address_sanitizer_finds_nothing_to_report() {
    for name in [
        "variables_are_symmetric",
        "fork_copies_variables",
        "every_family",
    ] {
        let program = Program::new(name).flags(&["-fsanitize=address"]).build();
        assert_eq!(Job::new(program, 3).assert_passes().stderr, "");
    }
}

#[test]
fn the_heap_is_not_limited_by_dev_shm() {
    let script = r#"mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@""#;
    let container = Backend::default().wrap_job(["unshare", "-rm", "sh", "-c", script, "sh"]);
    Job::on(&container, Program::new("heap_holds").build(), 2)
        .args([(256 << 20).to_string()])
        .assert_passes();
}

#[test]
fn more_than_the_node_can_back_is_refused_on_every_pe() {
    let system = rustix::system::sysinfo();
    let memory = (system.totalram + system.totalswap) * u64::from(system.mem_unit);
    // One PE might be given this much, but not all four.
    Job::new(Program::new("heap_holds").build(), 4)
        .args(["4096".into(), (memory / 3).to_string()])
        .assert_passes();
}

/// Allocates 1 MiB, and then is refused 64 MiB only if the heap's size is set.
fn small_heap(variables: &[(&str, &str)]) -> Job {
    let job = Job::new(Program::new("heap_holds").build(), 3).args(["1048576", "67108864"]);
    variables
        .iter()
        .fold(job, |job, (name, value)| job.env(name, value))
}

#[test]
fn an_invalid_symmetric_size_stops_start_up() {
    for name in ["SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE"] {
        for value in ["abc", "-1"] {
            small_heap(&[(name, value)])
                .run()
                .assert_failure_saying(&[name, value]);
        }
    }
}

#[test]
fn sma_variables_count_unless_the_shmem_ones_are_set() {
    small_heap(&[("SMA_SYMMETRIC_SIZE", "1M")]).assert_passes();
    small_heap(&[("SMA_SYMMETRIC_SIZE", "1G"), ("SHMEM_SYMMETRIC_SIZE", "1M")]).assert_passes();
}

fn hello_with(variable: &str) -> Outcome {
    let job = Job::new(Program::at("examples/hello.c").build(), 3);
    job.env(variable, "1").run().assert_success()
}

fn lines_with(outcome: &Outcome, word: &str) -> usize {
    let lines = outcome.stdout.lines().chain(outcome.stderr.lines());
    lines.filter(|line| line.contains(word)).count()
}

#[test]
fn the_version_is_printed_once_on_request() {
    for variable in ["SHMEM_VERSION", "SMA_VERSION"] {
        let outcome = hello_with(variable);
        assert_eq!(
            lines_with(&outcome, env!("CARGO_PKG_VERSION")),
            1,
            "{outcome}"
        );
    }
}

#[test]
fn info_describes_each_variable_once() {
    let outcome = hello_with("SHMEM_INFO");
    for name in [
        "SHMEM_VERSION",
        "SHMEM_INFO",
        "SHMEM_SYMMETRIC_SIZE",
        "SHMEM_DEBUG",
    ] {
        assert_eq!(lines_with(&outcome, name), 1, "{name}\n{outcome}");
    }
}

#[test]
fn the_library_is_silent_unless_asked_to_debug() {
    assert_eq!(hello_with("UNRELATED").stderr, "");
    assert_ne!(hello_with("SHMEM_DEBUG").stderr, "");
}

#[test]
fn a_split_past_the_limit_on_teams_fails_and_says_why() {
    let job = Job::new(Program::new("teams_run_out").build(), 3);
    let outcome = job.mca("shmem_max_teams", "6").assert_passes();
    assert_eq!(lines_with(&outcome, "shmem_max_teams"), 1, "{outcome}");
}

#[test]
fn collectives_are_right_wherever_their_algorithms_switch() {
    for name in ["collectives_of_any_size", "collectives_back_to_back"] {
        let program = Program::new(name).build();
        for size in ["0", "1G"] {
            for backend in [
                Backend::default().mca("scoll_sm_reduce_split", size),
                Backend::mock_nic("a b c").mca("scoll_basic_eager_limit", size),
            ] {
                Job::on(&backend.divisor(10), &program, 3).assert_passes();
            }
        }
    }
}

#[test]
fn pes_that_would_switch_at_different_sizes_are_named() {
    for (old, name) in [
        ("shmem_coll_reduce_split", "scoll_sm_reduce_split"),
        ("shmem_coll_eager_limit", "scoll_basic_eager_limit"),
    ] {
        let script = format!(r#"OXSHMEM_MCA_{old}=$OXSHMEM_PE exec "$0""#);
        let backend = Backend::default().wrap_pe(["sh", "-c", &script]);
        let outcome = Job::on(&backend, Program::new("one_put").build(), 2).run();
        outcome.assert_failure_saying(&[&format!("must agree on {name}"), "PE 1"]);
    }
}
