//! Jobs that start in containers and sandboxes, under low soft limits, or on nodes that differ.

use oxshmem_tests::{Backend, Job, Process, Program, built};

const AS_ROOT: [&str; 2] = ["unshare", "--map-root-user"];

/// Each PE runs `script`, in which `"$@"` is the program.
fn each_pe(backend: Backend, script: &str) -> Backend {
    backend.wrap_pe(["sh", "-c", script, "sh"])
}

#[test]
fn pes_in_containers_of_their_own_share_memory() {
    for container in [
        "--pid --fork",
        "--pid --fork --mount-proc --ipc --cgroup --uts",
        "--pid --fork --mount-proc --map-root-user",
        // One user, who has another number in each.
        "--pid --fork --map-user=$((1000 + OXSHMEM_PE))",
    ] {
        let script = format!(r#"exec unshare {container} "$@""#);
        let backend = each_pe(Backend::default().wrap_job(AS_ROOT), &script);
        for program in ["variables_are_symmetric", "heap_grows", "locks_exclude"] {
            let job = Job::on(&backend, Program::new(program).build(), 3);
            job.mca("spml", "shm")
                .env("TEST_DIVISOR", "20")
                .assert_passes();
        }
    }
}

#[test]
fn pes_in_containers_with_host_names_of_their_own_use_the_network() {
    let backend = Backend::tcp().on_nodes("a a b");
    let backend = backend.wrap_pe(["unshare", "--pid", "--fork", "--mount-proc"]);
    Job::on(&backend, Program::new("locks_exclude").build(), 3).assert_passes();
}

#[test]
fn check_mode_finds_a_deadlock_where_proc_has_other_numbers() {
    let backend = Backend::default().wrap_job(AS_ROOT);
    let backend = backend.wrap_pe(["unshare", "--pid", "--fork"]);
    let program = Program::new("mistakes/deadlocks").flags(&["-g", "-O0"]);
    let job = Job::on(&backend, program.build(), 3).args(["slow_thread", "wrong"]);
    let job = job.mca("shmem_check", "1").options(["--timeout", "60"]);
    job.run().assert_failure_saying(&["deadlock:"]);
}

#[test]
fn a_job_runs_unbound_where_binding_is_refused_unless_it_was_asked_for() {
    let sandbox = Program::new("launch/refuse_affinity").build();
    for calls in ["set", "both"] {
        let backend = Backend::default().wrap_job([sandbox.as_os_str(), calls.as_ref()]);
        let job = || Job::on(&backend, Program::new("locks_exclude").build(), 2);
        job().env("TEST_DIVISOR", "20").assert_passes();
        let outcome = job().options(["--bind-to", "core"]).run();
        outcome.assert_failure_saying(&["refuses", "--bind-to"]);
    }
}

#[test]
fn the_soft_limit_on_descriptors_is_raised_for_the_connections() {
    let backend = Backend::tcp().wrap_pe(["prlimit", "--nofile=128:1024"]);
    let job = Job::on(&backend, Program::new("launch/many_connections").build(), 9);
    job.mca("spml", "ofi").assert_passes();
}

#[test]
fn the_soft_limit_on_locked_memory_is_raised_to_the_hard_one() {
    let backend = Backend::default().wrap_pe(["prlimit", "--memlock=4096:65536"]);
    let job = Job::on(&backend, Program::new("network/run_command").build(), 1);
    let outcome = job.args(["echo locked $(ulimit -l)"]).assert_passes();
    assert!(outcome.stdout.contains("locked 64\n"), "{outcome}");
}

#[test]
fn a_node_that_falls_back_to_another_transport_is_named_every_time() {
    let plugins = oxshmem_tests::transports::mock_plugin().with_file_name("");
    let backend = Backend::tcp().on_nodes("a b c d");
    let backend = backend.mca(
        "mca_base_component_path",
        format!("{}:SYSTEM_DEFAULT", plugins.display()),
    );
    // On a busy CPU the last PE is also the last to learn of it.
    let script = r#"[ "$OXSHMEM_PE" != 3 ] || exec nice -19 env OXSHMEM_MCA_spml_ofi_library=absent.so "$@"
                    exec "$@""#;
    let backend = each_pe(backend.mca("spml_mock_priority", "20"), script);
    for _ in 0..10 {
        let outcome = Job::on(&backend, Program::new("one_put").build(), 4).run();
        outcome.assert_failure_saying(&["must agree on spml", "PE 3 on d", "mock"]);
    }
}

#[test]
fn an_unknown_option_with_one_dash_is_named_as_typed() {
    for (command, options) in [
        (
            "oshrun",
            &["-nolocal", "-xterm", "-rank-by", "-Verbose"][..],
        ),
        ("oshinfo", &["-hosts", "-show-all"]),
        ("oshtrace", &["-html"]),
    ] {
        for option in options {
            let outcome = Process::new(built(command)).args([option, "true"]).run();
            outcome.assert_failure_saying(&["unexpected", &format!("'{option}'")]);
        }
    }
}

#[test]
fn a_value_may_still_follow_its_letter() {
    let oshrun = Process::new(built("oshrun")).env("given", "a");
    let oshrun = oshrun.args(["-n2", "-xB=b", "-xgiven", "-Hlocalhost", "sh", "-c"]);
    let outcome = oshrun.args(["echo $given$B"]).run().assert_success();
    assert_eq!(outcome.stdout, "ab\nab\n", "{outcome}");
}

/// How often the last of `pes` makes each of these system calls, from start to end.
fn system_calls<const N: usize>(pes: usize, names: [&str; N]) -> [usize; N] {
    let script = format!(
        r#"[ "$OXSHMEM_PE" != {} ] || exec strace -e trace={} "$@"; exec "$@""#,
        pes - 1,
        names.join(",")
    );
    let program = Program::new("launch/starts_and_ends").build();
    let outcome = Job::on(&each_pe(Backend::default(), &script), program, pes).assert_passes();
    names.map(|name| outcome.stderr.matches(&format!("{name}(")).count())
}

#[test]
fn a_neighbour_costs_its_mappings_and_little_else() {
    const MORE: usize = 96;
    /// The heap, the variables and control memory. Each has a second mapping, for `fork`.
    const ARENAS: usize = 3;
    let [few, many] = [4, 4 + MORE].map(|pes| system_calls(pes, ["recvmsg", "mmap", "munmap"]));
    let [messages, maps, unmaps] = [0, 1, 2].map(|call| many[call].saturating_sub(few[call]));
    assert!((1..=MORE / 8).contains(&messages), "{few:?} {many:?}");
    assert!(maps <= 2 * ARENAS * MORE + MORE / 4, "{few:?} {many:?}");
    assert!(unmaps <= MORE / 2, "{few:?} {many:?}");
}
