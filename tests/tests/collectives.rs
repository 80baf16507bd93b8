//! The scoll framework: each component, on trees and on nodes of any shape, and how they are chosen.

use oxshmem_tests::{Backend, Gpu, Job, Process, Program, built, suite};

fn basic() -> Backend {
    Backend::default()
        .mca("scoll", "basic")
        .mca("scoll_basic_chunk", "1K")
}

/// Even two members meet by a tree, on two packages of two NUMA domains.
fn trees() -> Backend {
    let backend = Backend::default().mca("scoll_sm_flat_members", "1");
    backend.env("HWLOC_SYNTHETIC", "pack:2 numa:2 l3:1 core:4 pu:1")
}

/// PEs are dealt round two nodes, which share even short payloads among their lanes.
fn round_robin() -> Backend {
    let backend = Backend::mock_nic("a b a b a b a b").mca("scoll_hier_share", "1K");
    backend.mca("scoll_basic_chunk", "4K").divisor(50)
}

suite!(basic_alone, basic().divisor(20).sizes(&[2, 5]));
suite!(on_trees, trees().divisor(20).sizes(&[2, 11]));
suite!(on_round_robin_nodes, round_robin().sizes(&[5]));

const COLLECTIVES: [&str; 5] = [
    "collectives_of_any_size",
    "collectives_back_to_back",
    "extended_collectives",
    "active_sets_restore_psync",
    "collectives/same_bits",
];

fn assert_collectives_pass(backend: &Backend, pes: usize) {
    for program in COLLECTIVES {
        Job::on(backend, Program::new(program).build(), pes).assert_passes();
    }
}

#[test]
fn levels_compose_with_each_component() {
    let nodes = |names| {
        Backend::mock_nic(names)
            .mca("scoll_hier_share", "64")
            .divisor(50)
    };
    assert_collectives_pass(&nodes("a a a b b c c").mca("scoll_sm_flat_members", "1"), 7);
    assert_collectives_pass(&nodes("a a b b").mca("scoll", "^sm"), 4);
    assert_collectives_pass(
        &nodes("a b a c b")
            .mca("scoll", "basic")
            .mca("scoll_basic_chunk", "1K"),
        5,
    );
}

#[test]
fn every_pe_gets_the_same_bits() {
    let program = Program::new("collectives/same_bits").build();
    for (backend, pes) in [
        (Backend::default(), 5),
        (basic(), 7),
        (trees(), 11),
        (round_robin(), 7),
    ] {
        Job::on(&backend, &program, pes).assert_passes();
    }
}

#[test]
fn extended_collectives_take_spaces_and_many_members() {
    let program = Program::new("extended_collectives").build();
    let staged = Gpu::Cuda.backend().mca("shmem_space_mapping", "false");
    for backend in [
        Gpu::Cuda.backend(),
        staged,
        Backend::mock_nic_and_gpu("a b a", "stage"),
    ] {
        Job::on(&backend, &program, 3).assert_passes();
    }
    // More than an uneven exchange has room for at once.
    Job::new(&program, 19)
        .env("TEST_CLASS", "host")
        .assert_passes();
}

#[test]
fn the_thousandth_team_and_every_active_set_work() {
    let program = Program::new("collectives/many_groups").build();
    let over_tcp = Backend::tcp().mca("spml", "ofi");
    for (backend, pes) in [
        (Backend::default(), 2),
        (Backend::mock_nic("a a b"), 3),
        (over_tcp, 2),
    ] {
        Job::on(&backend, &program, pes).assert_passes();
    }
}

#[test]
fn misuse_ends_the_job_with_its_cause() {
    for (case, words) in [
        ("overlap", "dest overlaps source"),
        ("null", "is NULL"),
        ("no_dest", "all members give the same"),
        ("huge", "not symmetric"),
        (
            "unequal",
            "sends 24 bytes to member 1 of the team, which expects 16",
        ),
    ] {
        let job = Job::new(Program::new("collectives/misuse").build(), 2);
        job.args([case])
            .run()
            .assert_failure_saying(&["shmemx_long_", words]);
    }
}

#[test]
fn pes_that_choose_differently_fail_at_start_up() {
    for (name, value) in [
        ("scoll", "basic"),
        ("scoll_hier_priority", "200"),
        ("scoll_sm_flat_members", "3"),
    ] {
        let choose =
            format!(r#"[ "$OXSHMEM_PE" != 2 ] || export OXSHMEM_MCA_{name}={value}; exec "$@""#);
        let backend = Backend::default().wrap_pe(["sh", "-c", &choose, "sh"]);
        let outcome = Job::on(&backend, Program::new("one_put").build(), 3).run();
        outcome.assert_failure_saying(&["PEs must agree on scoll", "PE 2 on", "PE 0 on"]);
    }
}

#[test]
fn a_list_of_open_mpis_components_is_ignored_with_a_warning() {
    let job = || Job::new(Program::new("collectives/same_bits").build(), 2).env("SHMEM_DEBUG", "1");
    for list in ["basic,mpi", "fca"] {
        let outcome = job()
            .mca("scoll", list)
            .mca("scoll_mpi_priority", "90")
            .assert_passes();
        outcome
            .assert_success_saying(&["warning", list, "Open MPI"])
            .assert_success_saying(&["PE 0", "scoll sm,hier,basic"]);
    }
    job().mca("scoll", "^mpi,fca").assert_passes();
    job()
        .mca("scoll", "smm")
        .run()
        .assert_failure_saying(&["no scoll component \"smm\""]);
}

#[test]
fn basic_takes_what_the_listed_components_leave() {
    assert_collectives_pass(&Backend::default().mca("scoll", "hier").divisor(50), 3);
}

#[test]
fn oshinfo_explains_the_choice() {
    let oshinfo = Process::new(built("oshinfo")).args(["--explain", "--mca", "scoll", "^hier"]);
    let outcome = oshinfo.run().assert_success();
    let lines = Vec::from_iter(outcome.stdout.lines().map(str::trim));
    for (component, fate) in [("sm", "won"), ("hier", "excluded"), ("basic", "won")] {
        let heading = format!("MCA scoll: {component} ");
        let says_so = |pair: &[&str]| pair[0].starts_with(&heading) && pair[1].starts_with(fate);
        assert!(lines.windows(2).any(says_so), "{outcome}");
    }
}
