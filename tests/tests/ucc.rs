//! Collectives by conda-forge's UCC, over TCP on the loopback device.

use std::path::PathBuf;

use oxshmem_framework::Scoll;
use oxshmem_framework::conformance::Kit;
use oxshmem_tests::{Backend, Gpu, Job, Outcome, Program, built, from_conda, repository};

/// The directory of UCC and of its own UCX. The test ends if they cannot be had.
macro_rules! libraries {
    () => {{
        let Some(libraries) = from_conda("ucc/lib") else {
            return;
        };
        Libraries(libraries)
    }};
}

struct Libraries(PathBuf);

impl Libraries {
    fn ucc(&self) -> PathBuf {
        self.0.join("libucc.so.1")
    }

    /// UCC is offered each call first.
    fn first_on(&self, backend: Backend) -> Backend {
        let backend = backend.mca("scoll_ucc_library", self.ucc()).divisor(200);
        backend.mca("scoll_ucc_priority", "200")
    }
}

fn job(backend: &Backend, program: &str, pes: usize) -> Job {
    Job::on(backend, Program::new(program).build(), pes).mca("scoll_base_verbose", "20")
}

/// The operations that UCC has completed, in alphabetical order.
fn carried(outcome: &Outcome) -> Vec<&str> {
    let lines = outcome.stderr.lines();
    let names = lines.filter_map(|it| {
        it.split_once("UCC has done the first ")?
            .1
            .split(' ')
            .next()
    });
    Vec::from_iter(std::collections::BTreeSet::from_iter(names))
}

/// It passes, UCC has had a part in that, and UCC has printed nothing.
#[track_caller]
fn assert_passes_on_ucc(job: Job) -> Outcome {
    let outcome = job.assert_passes();
    assert!(!carried(&outcome).is_empty(), "{outcome}");
    assert!(!outcome.stdout.contains("UC"), "{outcome}");
    outcome
}

#[test]
fn it_conforms() {
    let kit = Kit::<dyn Scoll>::in_plugin(built("liboxshmem_ucc_coll.so"), "ucc");
    let report = kit.set("library", libraries!().ucc().display()).run();
    report.assert_passed();
}

#[test]
fn the_programs_of_collectives_pass() {
    let backend = libraries!().first_on(Backend::default());
    for program in [
        "collectives_of_any_size",
        "collectives_back_to_back",
        "active_sets_restore_psync",
        "collectives/same_bits",
        "reductions_in_every_type",
        "threads_run_collectives",
        "init_nests_and_repeats",
    ] {
        assert_passes_on_ucc(job(&backend, program, 3));
    }
    assert_passes_on_ucc(job(&backend, "collectives/many_groups", 2));
}

/// UCC's own trace is the witness.
#[test]
fn ucc_carries_each_operation() {
    let backend = Backend::default().mca("scoll_ucc_library", libraries!().ucc());
    let backend = backend
        .mca("scoll", "ucc")
        .env("UCC_COLL_TRACE", "info")
        .divisor(200);
    let programs = ["collectives_of_any_size", "extended_collectives"];
    let traces = programs
        .map(|it| job(&backend, it, 2).assert_passes().stdout)
        .concat();
    for name in "Barrier Bcast Allgather Alltoall Alltoallv Allreduce Reduce_scatter".split(' ') {
        assert!(traces.contains(&format!("coll_init: {name}")), "no {name}");
    }
}

#[test]
fn parameters_choose_its_calls() {
    let backend = libraries!().first_on(Backend::default());
    let job = |operations| {
        job(&backend, "collectives_of_any_size", 2).mca("scoll_ucc_operations", operations)
    };
    let outcome = job("broadcast,alltoall").assert_passes();
    assert_eq!(carried(&outcome), ["alltoall", "broadcast"]);
    for (name, limit) in [("scoll_ucc_min_size", "1G"), ("scoll_ucc_max_size", "1")] {
        let outcome = job("barrier,alltoall").mca(name, limit).assert_passes();
        assert_eq!(carried(&outcome), ["barrier"]);
    }
    job("scan")
        .run()
        .assert_failure_saying(&["scoll_ucc_operations", "\"scan\""]);
}

#[test]
fn it_is_not_loaded_unless_it_is_asked_for() {
    let backend = Backend::default().mca("scoll_ucc_library", libraries!().ucc());
    let maps = |backend| {
        let job = job(&backend, "network/run_command", 2).args(["cat /proc/$PPID/maps"]);
        job.assert_passes().stdout
    };
    assert!(!maps(backend.clone()).contains("ucc_coll"));
    assert!(maps(backend.mca("scoll", "ucc")).contains("libucc_tl_ucp"));
}

#[test]
fn it_leaves_device_memory_to_others() {
    let backend = libraries!().first_on(Gpu::Cuda.backend());
    assert_passes_on_ucc(job(&backend, "extended_collectives", 3));
}

#[test]
fn it_serves_the_levels_of_hier() {
    let nodes = Backend::default().with_plugin("mock_nic").on_nodes("a b a");
    let backend = libraries!().first_on(nodes.mca("spml", "shm,mock"));
    let backend = backend
        .mca("scoll_ucc_priority", "50")
        .mca("scoll_hier_share", "1K");
    let outcome = assert_passes_on_ucc(job(&backend, "collectives_of_any_size", 3));
    assert!(
        outcome.stderr.contains("first broadcast of a team of 2"),
        "{outcome}"
    );
}

#[test]
fn it_shares_one_ucx_with_the_spml() {
    let libraries = libraries!();
    let backend = libraries.first_on(Backend::ucx().env("UCX_NET_DEVICES", "lo"));
    let backend = backend.mca("spml_ucx_priority", "200").mca("scoll", "ucc");
    let job = |program| job(&backend, program, 2);
    let on_its_ucx =
        |program| job(program).mca("spml_ucx_library", libraries.0.join("libucp.so.0"));
    assert_passes_on_ucc(on_its_ucx("collectives_back_to_back"));
    assert_passes_on_ucc(on_its_ucx("network/children_hold_no_socket"));
    // Debian's is too old for it.
    let outcome = job("one_put").assert_passes();
    assert!(carried(&outcome).is_empty(), "{outcome}");
    outcome.assert_success_saying(&["warning", "older UCX", "spml_ucx_library"]);
}

#[test]
fn children_hold_none_of_its_sockets() {
    let backend = libraries!().first_on(Backend::default().env("UCX_TLS", "tcp"));
    assert_passes_on_ucc(job(&backend, "network/children_hold_no_socket", 2));
}

#[test]
fn it_listens_only_where_the_host_says() {
    let rig = repository().join("tests/rigs/cluster");
    let backend = libraries!().first_on(Backend::default());
    let backend = backend
        .wrap_job([rig.join("run")])
        .wrap_pe([rig.join("place"), "node1,node1".into()]);
    // The node has an eth0 too, which UCX would take.
    let job = job(&backend, "network/run_command", 2).env("UCX_NET_DEVICES", "all");
    let outcome = job.args(["ss --no-header -lnt"]).assert_passes();
    let listeners = Vec::from_iter(outcome.stdout.lines().filter(|it| it.starts_with("LISTEN")));
    let is_loopback = |line: &&str| line.contains(" 127.0.0.1:");
    assert!(
        !listeners.is_empty() && listeners.iter().all(is_loopback),
        "{outcome}"
    );
}
