//! Jobs whose every operation goes through UCX, over TCP on the loopback device.

use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{Atomic, Spml};
use oxshmem_tests::suite::passes_at_every_size;
use oxshmem_tests::{Backend, Job, Program, built, suite};

fn loopback() -> Backend {
    // Unlike `--mca spml ucx`, this draws no warning that shared memory goes unused.
    let backend = Backend::ucx().mca("spml_ucx_priority", "200");
    backend.env("UCX_NET_DEVICES", "lo")
}

fn job(program: &str, pes: usize) -> Job {
    Job::on(&loopback(), Program::new(program).build(), pes)
}

suite!(tcp, loopback().sizes(&[1, 2, 5]));
suite!(current, loopback().sizes(&[3]).with_current_ucx());

fn spml_kit(puts: &str) -> Kit<dyn Spml> {
    let kit = Kit::<dyn Spml>::in_plugin(built("liboxshmem_ucx_rma.so"), "ucx");
    kit.set("devices", "lo").set("puts", puts)
}

#[test]
fn the_spml_conforms() {
    for puts in ["auto", "rma"] {
        spml_kit(puts).run().assert_passed();
    }
}

#[test]
fn the_atomics_conform() {
    for puts in ["auto", "rma"] {
        let kit = Kit::<dyn Atomic>::in_plugin(built("liboxshmem_ucx_atomic.so"), "ucx");
        kit.over(spml_kit(puts)).run().assert_passed();
    }
}

/// The calls that an RDMA device gets, which UCX emulates here.
#[test]
fn puts_work_as_remote_writes_too() {
    let backend = loopback().mca("spml_ucx_puts", "rma").sizes(&[3]);
    for program in [
        "atomics_touch_one_word",
        "collectives_back_to_back",
        "contexts_complete_their_work",
        "locks_exclude",
        "network/computing_target",
        "no_stale_values",
        "threads_add_exactly",
        "transfers_arrive",
        "transfers_of_any_length",
    ] {
        passes_at_every_size(&backend, program);
    }
}

/// `tests/shims/ucp.c` lists the adapters.
fn on_adapter(adapter: &str, program: &str, pes: usize) -> Job {
    let flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-lucp", "-lucs"];
    let shim = Program::at("tests/shims/ucp.c").flags(&flags).build();
    let job = job(program, pes).mca("spml_ucx_library", shim);
    job.env("TEST_ADAPTER", adapter)
        .options(["--timeout", "60"])
}

#[test]
fn no_flag_beats_its_data_with_relaxed_ordering() {
    for order in ["fence", "quiet"] {
        let job = on_adapter("relaxed", "network/block_then_flag", 3);
        job.args([order]).assert_passes();
    }
}

#[test]
fn no_flag_beats_its_data_through_a_second_adapter() {
    for order in ["fence", "quiet"] {
        for adapters in ["two", "plain"] {
            let job = on_adapter(adapters, "network/block_then_flag", 3);
            job.args([order]).assert_passes();
        }
    }
}

#[test]
fn a_strong_fence_that_never_ends_times_out() {
    let job = on_adapter("severed", "network/block_then_flag", 3).mca("spml_ucx_timeout", "2s");
    let outcome = job.args(["quiet"]).run();
    outcome.assert_failure_saying(&["UCX's fence does not end", "no answer for 2s"]);
}

#[test]
fn the_keys_of_destroyed_spaces_are_dropped() {
    on_adapter("counted", "network/many_spaces", 2).assert_passes();
}

/// With no time-out, nothing else wakes the progress thread.
#[test]
fn a_computing_pe_is_served_on_a_device_without_events() {
    let job = on_adapter("efa", "network/computing_target", 2);
    job.mca("spml_ucx_timeout", "0").assert_passes();
}

#[test]
fn atomics_by_both_the_cpu_and_the_adapter_end_the_job() {
    let outcome = on_adapter("mixed", "one_put", 2).run();
    outcome.assert_failure_saying(&["updates can be lost", "software atomic request"]);
}

#[test]
fn contexts_share_workers_beyond_the_limit() {
    let job = job("threads_add_exactly", 2);
    job.mca("spml_ucx_workers", "2").assert_passes();
}

#[test]
fn a_computing_pe_stalls_nobody() {
    job("network/computing_target", 2).assert_passes();
}

#[test]
fn signals_memory_functions_and_idle_time_are_the_programs() {
    let outcome = job("network/undisturbed", 2).assert_passes();
    assert_eq!(outcome.stdout.lines().count(), 2, "{outcome}");
    assert_eq!(outcome.stderr, "", "{outcome}");
}

#[test]
fn without_a_usable_device_start_up_fails_and_says_why() {
    let job = || job("one_put", 2).mca("spml", "ucx");
    for job in [
        job().env("UCX_NET_DEVICES", "absent0"),
        job().mca("spml_ucx_devices", "absent0"),
        job()
            .mca("spml_ucx_devices", "absent0")
            .env("UCX_TLS", "all"),
    ] {
        let words = ["no usable network device", "absent0"];
        let outcome = job.run().assert_failure_saying(&words);
        assert_eq!(outcome.stdout, "", "{outcome}");
    }
}

#[test]
fn an_absent_library_matters_only_if_ucx_is_asked_for() {
    let absent = |job: Job| job.env("OXSHMEM_MCA_spml_ucx_library", "libabsent.so");
    let outcome = absent(job("one_put", 2).mca("spml", "ucx")).run();
    outcome.assert_failure_saying(&["cannot load UCX", "libabsent.so"]);
    let by_default = Job::new(Program::new("one_put").build(), 2);
    assert_eq!(absent(by_default).run().assert_success().stderr, "");
}

#[test]
fn the_atomics_decline_without_their_spml() {
    let job = Job::new(Program::new("one_put").build(), 2);
    let outcome = job.mca("spml", "shm").mca("atomic", "ucx").run();
    outcome.assert_failure_saying(&["needs spml ucx"]);
}

#[test]
fn pes_that_select_different_components_are_named() {
    let choose = r#"[ "$OXSHMEM_PE" != 2 ] || export OXSHMEM_MCA_spml=ucx; exec "$@""#;
    let backend = Backend::tcp().env("UCX_NET_DEVICES", "lo");
    let backend = backend.wrap_pe(["sh", "-c", choose, "sh"]);
    let outcome = Job::on(&backend, Program::new("one_put").build(), 3).run();
    outcome.assert_failure_saying(&["PE 2", "ucx", "PE 0", "shm"]);
}

#[test]
fn a_frozen_pe_ends_the_job_by_name() {
    let job = job("network/lost_peer", 2).mca("spml_ucx_timeout", "2s");
    let outcome = job.args(["get", "kill -STOP $PPID"]).run();
    outcome.assert_failure_saying(&["cannot reach PE 1 on ", "no answer for 2s"]);
}
