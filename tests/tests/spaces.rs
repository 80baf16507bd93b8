//! Kinds, spaces and mirrors: the programs of `tests/programs/device`, on the CUDA double.

use oxshmem_tests::{Backend, Gpu, Job, Outcome, Program};

fn mapped() -> Backend {
    let backend = Gpu::Cuda.backend().divisor(10);
    backend.env("GPU_DOUBLE_LEAKS", "1")
}

/// Small pieces, so that a transfer takes many.
fn staged() -> Backend {
    let backend = mapped().mca("shmem_space_mapping", "false");
    backend.mca("shmem_space_chunk", "128K")
}

fn tcp() -> Backend {
    let backend = Gpu::Cuda.on(Backend::tcp());
    let backend = backend.mca("spml_ofi_priority", "200");
    backend.env("GPU_DOUBLE_LEAKS", "1")
}

/// PEs 0 and 2 share a node, and reach PE 1 through the mock adapter.
fn on_two_nodes(devices: &str) -> Backend {
    Backend::mock_nic_and_gpu("a b a", devices).divisor(50)
}

fn job(backend: &Backend, name: &str, pes: usize) -> Job {
    Job::on(
        backend,
        Program::new(&format!("device/{name}")).build(),
        pes,
    )
}

macro_rules! on_each {
    ($($module:ident: $backend:expr, $pes:literal;)*) => {$(
        mod $module {
            use super::*;

            on_each!(@tests $backend, $pes,
                atomics_in_a_space
                collectives_in_a_space
                communicators
                finalize_after_the_driver
                locks_in_a_space
                spaces_allocate_alike
                spaces_grow
                threads_share_a_space
                transfers_cross_kinds
            );
        }
    )*};
    (@tests $backend:expr, $pes:literal, $($program:ident)*) => {$(
        #[test]
        fn $program() {
            job(&$backend, stringify!($program), $pes).assert_passes();
        }
    )*};
}

on_each! {
    with_mapping: mapped().env("TEST_MAPPED", "1"), 3;
    without_mapping: staged().env("TEST_MAPPED", "0"), 3;
    beside_host_members: mapped().env("TEST_CLASS", "cuda,host"), 3;
    over_tcp: tcp().env("TEST_MAPPED", "0"), 2;
    over_tcp_beside_host_members: tcp().env("TEST_CLASS", "cuda,host"), 2;
    partly_on_the_node_with_registered_memory: on_two_nodes("accept"), 3;
    partly_on_the_node_with_staging: on_two_nodes("stage"), 3;
}

#[test]
fn data_is_staged_to_another_node_only_if_the_transport_declines_device_memory() {
    let program = Program::new("vendors/way_to_another_node").build();
    for (devices, way) in [("accept", "direct"), ("stage", "staged")] {
        let job = Job::on(&on_two_nodes(devices), &program, 3).args([way]);
        let outcome = job.mca("spml_base_verbose", "1").assert_passes();
        outcome
            .assert_success_saying(&["PE 1", "heard of kind 1, on cuda 1"])
            .assert_success_saying(&["PE 1", "heard the end of kind 1"]);
    }
}

/// The adapter of PE 1 alone does as `devices` says. The double checks that nothing leaks.
fn one_adapter_objects(devices: &str) -> Outcome {
    let choose = r#"[ "$OXSHMEM_PE" != 1 ] || export OXSHMEM_MCA_spml_mock_devices=$0; exec "$@""#;
    let backend = on_two_nodes("accept").wrap_pe(["sh", "-c", choose, devices]);
    let program = Program::new("vendors/every_driver_call").build();
    Job::on(&backend, program, 2).assert_passes()
}

#[test]
fn a_kind_that_the_transport_refuses_is_undone() {
    let words = ["PE 1 was told", "refuses cuda device 1", "on another bus"];
    one_adapter_objects("refuse_kinds").assert_success_saying(&words);
}

#[test]
fn all_members_fail_if_one_cannot_register_its_segment() {
    let cause = "PE 1: cannot share 262144 bytes of cuda device 1";
    one_adapter_objects("fail_to_register")
        .assert_success_saying(&["PE 0 was told", cause, "no room"])
        .assert_success_saying(&["PE 1 was told", cause, "no room"]);
}

#[test]
fn long_copies_pin_the_windows_of_heaps_that_they_use() {
    let job = |way| job(&mapped(), "long_copies_with_the_heap", 2).args([way]);
    job("pinned").assert_passes();
    let refused = job("pageable").env("GPU_DOUBLE_FAIL", "cuMemHostRegister_v2");
    let outcome = refused.mca("memkind_base_verbose", "1").assert_passes();
    let says_why = |line: &str| line.contains("is not pinned") && line.contains("injected failure");
    assert!(outcome.stderr.lines().any(says_why), "{outcome}");
}

#[test]
fn host_spaces_grow_and_take_locks() {
    let hbm = Backend::default().with_plugin("hbm");
    let over_tcp = Backend::tcp();
    for (backend, classes) in [
        (Backend::default(), "host"),
        (Backend::indirect(), "host"),
        (Backend::mock_nic("a b a").divisor(20), "host"),
        (over_tcp.mca("spml", "ofi"), "host"),
        (hbm, "hbm,host"),
    ] {
        for program in ["spaces_grow", "locks_in_a_space"] {
            let job = job(&backend, program, 3);
            job.env("TEST_CLASS", classes).assert_passes();
        }
    }
}

#[test]
fn a_space_can_be_of_a_plugins_host_kind() {
    let hbm = Backend::default().with_plugin("hbm");
    let program = Program::new("memory/plugins_host_kind").build();
    Job::on(&hbm.clone().mca("memkind_hbm_capacity", "8M"), program, 2).assert_passes();
    for program in ["atomics_in_a_space", "collectives_in_a_space"] {
        let job = job(&hbm, program, 3);
        job.env("TEST_CLASS", "hbm").assert_passes();
    }
}

#[test]
fn a_device_slows_only_what_touches_it() {
    let program = Program::new("vendors/host_traffic_calls_no_driver").build();
    Job::on(&mapped(), program, 2).assert_passes();
    let slow = Backend::mock_nic_and_gpu("a b", "stage").mca("spml_mock_delay", "20ms");
    let program = Program::new("ordering/fence_completes_nothing").build();
    Job::on(&slow, program, 2).assert_passes();
}

#[test]
fn a_class_that_cannot_reserve_addresses_says_so() {
    let job = job(&Gpu::Ze.backend(), "spaces_grow", 2);
    job.env("TEST_RESERVES", "0").assert_passes();
}

#[test]
fn kinds_check_their_use() {
    job(&mapped(), "kinds_check_their_use", 2).assert_passes();
}

#[test]
fn mirrors_copy_when_stale() {
    for class in ["cuda", "host"] {
        let job = job(&mapped(), "mirrors_copy_when_stale", 1);
        job.env("TEST_CLASS", class).assert_passes();
    }
}

#[test]
fn devices_without_atomics_on_each_other_are_staged() {
    let backend = mapped().env("GPU_DOUBLE_PEERS", "0");
    let job = job(&backend, "spaces_allocate_alike", 2);
    job.env("TEST_MAPPED", "0").assert_passes();
}

#[test]
fn the_device_symmetric_size_is_a_spaces_default() {
    let job = |size, fits| {
        let job = job(&mapped(), "default_size", 2).args(["536870912", fits]);
        job.env("SHMEM_DEVICE_SYMMETRIC_SIZE", size)
    };
    job("1", "0").assert_passes();
    job("1G", "1").assert_passes();
    let outcome = job("abc", "0").run();
    let says_why = outcome
        .stderr
        .contains("SHMEM_DEVICE_SYMMETRIC_SIZE is \"abc\"");
    assert!(says_why && !outcome.status.success(), "{outcome}");
}

#[test]
fn the_life_of_a_kind_is_traced() {
    let job = job(&mapped(), "finalize_after_the_driver", 1);
    let outcome = job.mca("memkind_base_verbose", "1").assert_passes();
    outcome
        .assert_success_saying(&["created kind 1", "cuda device 0"])
        .assert_success_saying(&["destroyed kind 1"]);
}

#[test]
fn a_class_without_a_device_says_so() {
    let job = job(&mapped(), "mirrors_copy_when_stale", 1);
    let outcome = job.env("GPU_DOUBLE_DEVICES", "0").run();
    outcome.assert_failure_saying(&["status 2", "\"cuda\"", "device"]);
}

#[test]
fn misuse_of_a_space_ends_the_job_with_its_cause() {
    for (misuse, words) in [
        ("overrun", "past the end of the space"),
        ("outsider", "not in the team of the space"),
        ("misaligned", "misaligned"),
    ] {
        let job = job(&mapped(), "misuse_of_a_space", 2).args([misuse]);
        job.run().assert_failure_saying(&["PE 0", words]);
    }
}
