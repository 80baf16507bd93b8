//! spml and atomic `ib`, UCX and libfabric, on the kernel's software RDMA device in one emulated guest.
//!
//! The guest is slow, so this has a part of the suite. `verbs_suite.rs` has the whole.

use std::time::Duration;
use std::{env, thread};

use oxshmem_framework::conformance::{Kit, Report};
use oxshmem_framework::{Atomic, Framework, Spml};
use oxshmem_tests::soft_roce::{
    DEADLINE, by_default, ib, ofi, on_nodes, submit, ucx, with_local_atomics,
};
use oxshmem_tests::suite::passes_at_every_size;
use oxshmem_tests::{Backend, Job, Process, Program, built, suite};

/// Every queue and buffer runs out at once, and every transfer is split.
const TINY: &[(&str, &str)] = &[
    ("send_depth", "4"),
    ("completion_depth", "3"),
    ("receive_depth", "1"),
    ("buffers", "1"),
    ("buffer_size", "3000"),
    ("max_message", "4001"),
];

fn job(program: &str, pes: usize) -> Job {
    Job::on(&ib(), Program::new(program).build(), pes)
}

fn backend() -> Backend {
    ib().sizes(&[2])
}

suite!(@programs
    active_sets_restore_psync
    collectives_back_to_back
    contexts_complete_their_work
    exchanges_in_every_type
    fork_copies_variables
    heap_allocates_alike
    init_nests_and_repeats
);

#[test]
fn tiny_queues_push_back_and_transfers_are_split() {
    let set = |backend: Backend, (name, value): &_| backend.mca(&format!("spml_ib_{name}"), value);
    let backend = TINY.iter().fold(backend(), set);
    for program in ["atomics_lose_no_update", "no_stale_values"] {
        passes_at_every_size(&backend, program);
    }
}

#[test]
fn shared_memory_serves_the_node_and_verbs_the_rest() {
    for program in ["every_family", "atomics_lose_no_update"] {
        let job = Job::on(&on_nodes("a a b"), Program::new(program).build(), 3);
        let outcome = job.options(["-x", "SHMEM_DEBUG=1"]).assert_passes();
        assert!(outcome.stderr.contains("spml shm,ib"), "{outcome}");
    }
}

/// Runs `check` in the guest, by having it run the calling test.
fn conforms(check: impl FnOnce() -> Vec<Report>) {
    const INSIDE: &str = "TEST_IN_GUEST";
    if env::var_os(INSIDE).is_some() {
        for report in check() {
            println!("{report}");
            report.assert_passed();
        }
        return;
    }
    let ([script, exchange], test) = (submit(), thread::current());
    let process = Process::new(script).args([exchange, env::current_exe().unwrap()]);
    let process = process.args(["--exact", test.name().unwrap(), "--nocapture"]);
    let target = built("oshrun").parent().unwrap().with_file_name("");
    let process = process.env(INSIDE, "1").env("CARGO_TARGET_DIR", target);
    let process = process.env("FI_UNIVERSE_SIZE", "16");
    let outcome = process.deadline(DEADLINE).run().assert_success();
    assert!(outcome.stdout.contains("conformance of"), "{outcome}");
    print!("{}", outcome.stdout);
}

fn kit<F: Framework + ?Sized>() -> Kit<F> {
    let kit = Kit::in_plugin(built("liboxshmem_ib_rma.so"), "ib");
    kit.patience(Duration::from_secs(45))
}

fn atomic_kit(spml: Kit<dyn Spml>) -> Kit<dyn Atomic> {
    kit().set("local", "false").over(spml)
}

#[test]
fn the_spml_conforms() {
    conforms(|| vec![kit::<dyn Spml>().run()]);
}

#[test]
fn the_atomics_conform() {
    conforms(|| vec![atomic_kit(kit()).run()]);
}

#[test]
fn both_conform_with_tiny_queues_and_messages() {
    let set = |kit: Kit<dyn Spml>, (name, value): &(&str, &str)| kit.set(name, value);
    let tiny = || TINY.iter().fold(kit(), set);
    conforms(|| {
        vec![
            tiny().only("threads_share_a_concurrent_channel").run(),
            atomic_kit(tiny()).only("fence_orders_operations").run(),
        ]
    });
}

#[test]
fn a_4_byte_atomic_leaves_its_neighbour_to_plain_stores() {
    job("network/word_beside_plain_stores", 2).assert_passes();
}

#[test]
fn atomics_return_at_once_and_arrive_unattended_in_fenced_order() {
    job("network/atomics_in_the_background", 2).assert_passes();
}

#[test]
fn a_computing_pe_stalls_nobody() {
    job("network/computing_target", 2).assert_passes();
}

#[test]
fn locks_exclude_with_local_and_remote_4_byte_atomics() {
    let choose = r#"[ "$OXSHMEM_PE" != 1 ] || export OXSHMEM_MCA_atomic_ib_local=false; exec "$@""#;
    let backend = with_local_atomics().sizes(&[3]);
    let backend = backend.wrap_pe(["sh", "-c", choose, "sh"]);
    passes_at_every_size(&backend, "locks_exclude");
}

/// The frozen PE has room for one of the requests, and drops the others.
#[test]
fn a_request_to_connect_is_repeated_until_it_is_answered() {
    let job = job("network/frozen_before_contact", 2).mca("spml_ib_receive_depth", "1");
    let freeze = "kill -STOP $PPID; sleep 2; kill -CONT $PPID";
    job.args([freeze]).assert_passes();
}

/// Both PEs stand still for longer than the time-out, and the one that is asking wakes first.
#[test]
fn a_suspension_does_not_count_against_connecting() {
    let note_process = r#"echo $$ >"/dev/shm/$PPID.$OXSHMEM_PE"; LAUNCHER=$PPID exec "$@""#;
    let backend = ib().wrap_pe(["sh", "-c", note_process, "sh"]);
    let program = Program::new("network/frozen_before_contact").build();
    let job = Job::on(&backend, program, 2).mca("spml_ib_connect_timeout", "8s");
    let suspend = "read -r first </dev/shm/$LAUNCHER.0; kill -STOP $PPID; sleep 2
        kill -STOP $first; sleep 8; kill -CONT $first; sleep 1; kill -CONT $PPID";
    job.args([suspend]).assert_passes();
}

/// `tests/shims/verbs.c` lists the fabrics.
fn on_fabric(fabric: &str) -> Job {
    let flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-libverbs"];
    let shim = Program::at("tests/shims/verbs.c").flags(&flags).build();
    let backend = ib().wrap_pe(["env".into(), format!("LD_PRELOAD={}", shim.display())]);
    Job::on(&backend, Program::new("one_put").build(), 2).env("TEST_FABRIC", fabric)
}

#[test]
fn the_key_of_a_full_member_is_preferred() {
    on_fabric("limited").assert_passes();
}

#[test]
fn limited_members_are_told_why_they_cannot_talk() {
    let outcome = on_fabric("all-limited").run();
    outcome.assert_failure_saying(&["0x7fff here and 0x7fff there", "spml_ib_pkey_index"]);
}

#[test]
fn an_address_that_is_not_resolved_at_once_is_tried_again() {
    on_fabric("busy").assert_passes();
    let job = on_fabric("unroutable").mca("spml_ib_connect_timeout", "1s");
    let words = ["no answer for 1s", "cannot find a route from rxe0:1"];
    job.run().assert_failure_saying(&words);
}

#[test]
fn running_out_of_queue_pairs_names_the_limit() {
    let outcome = on_fabric("small").run();
    outcome.assert_failure_saying(&["allows 2 queue pairs (max_qp)", "spml_ib_lanes"]);
}

#[test]
fn what_the_device_reports_is_passed_on() {
    let outcome = on_fabric("fatal").mca("spml_ib_ack_timeout", "10s").run();
    outcome.assert_failure_saying(&["rxe0:1 reported that the device has failed: see"]);
    let job = on_fabric("down").mca("spml_ib_connect_timeout", "1s");
    let words = ["no answer for 1s", "the port went down"];
    job.run().assert_failure_saying(&words);
}

fn on_each_transport(memory: &str) {
    let program = Program::new("network/any_local_memory").build();
    for (backend, device) in [
        (ucx(), "rc_verbs/rxe0:1"),
        (ib(), "using rxe0:1"),
        (ofi(), "verbs;ofi_rxm on rxe0"),
    ] {
        let job = Job::on(&backend, &program, 2).mca("spml_base_verbose", "10");
        let outcome = job.args([memory]).assert_passes();
        assert!(outcome.stderr.contains(device), "{outcome}");
    }
}

#[test]
fn a_put_may_come_from_constant_data() {
    on_each_transport("constant");
}

#[test]
fn a_local_buffer_may_be_mapped_anew() {
    on_each_transport("remapped");
}

#[test]
fn a_local_buffer_may_lose_its_pages() {
    on_each_transport("punched");
}

#[test]
fn a_space_may_take_the_address_of_a_destroyed_one() {
    on_each_transport("space");
}

#[test]
fn a_heap_may_take_the_address_of_a_finalized_one() {
    on_each_transport("restart");
}

#[test]
fn a_pe_that_never_accepts_ends_the_job_by_name() {
    let job = job("network/frozen_before_contact", 2).mca("spml_ib_connect_timeout", "5s");
    let outcome = job.args(["kill -STOP $PPID"]).run();
    outcome.assert_failure_saying(&["PE 1 on guest", "no answer for 5s"]);
}

#[test]
fn a_pe_that_dies_unseen_by_the_launcher_ends_the_job_by_name() {
    let hide_death = [
        "sh",
        "-c",
        r#""$@"; [ "$OXSHMEM_PE" = 0 ] && exit 1; exec sleep 100"#,
        "sh",
    ];
    let backend = ib().mca("spml_ib_ack_timeout", "60ms").wrap_pe(hide_death);
    let program = Program::new("network/lost_peer").build();
    // The frozen PE's device acknowledges the atomic's request, so only a probe finds the death.
    for (operation, death) in [
        ("put", "kill -KILL $PPID"),
        ("atomic", "kill -STOP $PPID; sleep 0.5; kill -KILL $PPID"),
    ] {
        let job = Job::on(&backend, &program, 2).args([operation, death]);
        let words = ["PE 1 on guest", "retry counter exceeded"];
        job.run().assert_failure_saying(&words);
    }
}

#[test]
fn running_out_of_locked_memory_names_the_limit() {
    let limited = "setpriv --bounding-set=-ipc_lock prlimit --memlock=4194304".split(' ');
    let job = Job::on(&ib().wrap_job(limited), Program::new("one_put").build(), 1);
    let outcome = job.env("SHMEM_SYMMETRIC_SIZE", "8M").run();
    outcome.assert_failure_saying(&["cannot register", "4096 KiB", "ulimit -l"]);
}

#[test]
fn a_device_port_or_gid_that_is_not_there_is_named() {
    for (name, value, reason) in [
        ("spml_ib_device", "mlx5_9", "rxe0: spml_ib_device is mlx5_9"),
        ("spml_ib_port", "2", "rxe0: it has no port 2"),
        ("spml_ib_gid_index", "9", "rxe0: port 1 has no GID 9"),
        ("spml_ib_pkey_index", "9", "port 1 has no partition key 9"),
    ] {
        let outcome = job("one_put", 1).mca("spml", "ib").mca(name, value).run();
        outcome.assert_failure_saying(&["no usable RDMA device", reason]);
    }
}

#[test]
fn ofi_conforms_over_verbs() {
    fn kit<F: Framework + ?Sized>() -> Kit<F> {
        Kit::in_plugin(built("liboxshmem_ofi_rma.so"), "ofi").patience(Duration::from_secs(45))
    }
    let spml = || kit::<dyn Spml>().set("provider", "verbs");
    conforms(|| vec![spml().run(), kit::<dyn Atomic>().over(spml()).run()]);
}

#[test]
fn every_family_works_over_libfabrics_verbs() {
    let backend = [Some(ofi()), ofi().with_current_libfabric()];
    for backend in backend.into_iter().flatten() {
        passes_at_every_size(&backend.sizes(&[2]), "every_family");
    }
}

#[test]
fn a_node_with_an_adapter_takes_ucx_and_listens_on_no_socket() {
    let job = Job::on(
        &by_default("a b"),
        Program::new("network/run_command").build(),
        2,
    );
    let job = job.args(["! ss --no-header -lntp | grep pid=$PPID,"]);
    let outcome = job.options(["-x", "SHMEM_DEBUG=1"]).assert_passes();
    assert!(outcome.stderr.contains("spml shm,ucx"), "{outcome}");
}

#[test]
fn a_flood_to_a_stopped_pe_takes_bounded_memory() {
    job("network/flood", 2).assert_passes();
}

fn on_this_machine() -> Job {
    Job::new(Program::new("one_put").build(), 2)
}

#[test]
fn without_a_device_start_up_fails_and_says_why() {
    // The name rules out any device that this machine has.
    let job = on_this_machine().mca("spml_ib_device", "absent0");
    let outcome = job.mca("spml", "ib").run();
    outcome.assert_failure_saying(&["ib declined", "no usable RDMA device"]);
}

#[test]
fn a_library_that_cannot_be_loaded_matters_only_if_ib_is_asked_for() {
    let broken = |job: Job| {
        let process = job.env("LD_LIBRARY_PATH", ".").process();
        process.file("libibverbs.so.1", "").run()
    };
    let outcome = broken(on_this_machine().mca("spml", "ib"));
    outcome.assert_failure_saying(&["ib declined", "cannot load libibverbs.so.1"]);
    assert_eq!(broken(on_this_machine()).assert_success().stderr, "");
}

#[test]
fn a_message_limit_of_nothing_is_refused() {
    let job = on_this_machine().mca("spml_ib_max_message", "0");
    let outcome = job.mca("spml", "ib").run();
    outcome.assert_failure_saying(&["spml_ib_max_message is 0", "from 8 to 1G"]);
}

#[test]
fn the_atomics_decline_without_their_spml() {
    let job = on_this_machine().mca("spml", "shm").mca("atomic", "ib");
    job.run().assert_failure_saying(&["needs spml ib"]);
}
