//! Jobs over transports that reorder, and over an adapter whose atomics are not the CPU's.

use oxshmem_framework::conformance::{Finding, Kit};
use oxshmem_framework::{Atomic, Spml};
use oxshmem_tests::transports::{mock_plugin, test_plugin};
use oxshmem_tests::{Backend, Job, Program, suite};

/// With 3 PEs, a ring has one step within a node and two between nodes.
const UNEVEN: &str = "a a b c a b a c";

fn mock() -> Backend {
    Backend::mock_nic(UNEVEN)
}

/// Atomics have a queue of their own, which the transport's fence does not order.
fn unordered_mock() -> Backend {
    mock().mca("atomic_mock_ordered", "false")
}

suite!(reordered, Backend::reorder().divisor(50).sizes(&[2, 5]));
suite!(mock_nic, mock().divisor(50).sizes(&[6]));

fn mock_kit() -> Kit<dyn Spml> {
    Kit::in_plugin(mock_plugin(), "mock")
}

fn mock_atomics_kit() -> Kit<dyn Atomic> {
    Kit::in_plugin(mock_plugin(), "mock")
}

#[test]
fn the_mock_conforms() {
    mock_kit().run().assert_passed();
    for ordered in [true, false] {
        let kit = mock_atomics_kit().set("ordered", ordered);
        kit.over(mock_kit()).run().assert_passed();
    }
}

#[test]
fn the_kit_finds_the_mocks_wrong_grant() {
    let kit = mock_atomics_kit().set("wrongly_direct", true);
    let kit = kit.set("pause", "200us").over(mock_kit());
    let report = kit.only("direct_grant_is_coherent").run();
    let [(_, Finding::Failed(why))] = report.findings() else {
        panic!("{report}");
    };
    assert!(why.contains("the word is"), "{report}");
}

fn one_word(backend: Backend, way: &str) -> Job {
    let job = Job::on(&backend, Program::new("ordering/one_word").build(), 4);
    job.mca("atomic_mock_pause", "100us").args([way])
}

#[test]
fn counters_signals_and_locks_are_exact_when_near_and_far_pes_hit_one_word() {
    for way in ["counter", "signal", "lock"] {
        one_word(mock(), way).assert_passes();
    }
}

fn wrongly_direct(way: &str) -> Job {
    one_word(mock(), way).mca("atomic_mock_wrongly_direct", "true")
}

#[test]
fn counters_and_signals_lose_updates_if_direct_atomics_are_wrongly_granted() {
    for way in ["counter", "signal"] {
        let outcome = wrongly_direct(way).run();
        outcome.assert_failure_saying(&["false: word == all_updates"]);
    }
}

/// A lost update admits two PEs, drops one from the queue, or gives one two successors, whose
/// numbers add up to no PE's.
#[test]
fn locks_break_if_direct_atomics_are_wrongly_granted() {
    let outcome = wrongly_direct("lock").options(["--timeout", "5"]).run();
    assert!(!outcome.status.success(), "{outcome}");
    let signs = [
        "false: shmem_long_g",
        "false: word",
        "the lock at",
        "_lock: PE",
        "timed out",
    ];
    let has_sign = signs.iter().any(|sign| outcome.stderr.contains(sign));
    assert!(has_sign, "{outcome}");
}

#[test]
fn no_value_is_stale_in_ten_thousand_rounds() {
    let program = Program::new("no_stale_values").build();
    for (backend, pes) in [(Backend::reorder(), 2), (mock(), 3)] {
        Job::on(&backend, &program, pes).assert_passes();
    }
    Job::on(&unordered_mock().divisor(10), &program, 3).assert_passes();
}

fn data_then_flag(backend: &Backend, steps: [&str; 3]) -> Job {
    let program = Program::new("ordering/data_then_flag").build();
    Job::on(backend, program, 3).args(steps)
}

/// PE 0 reaches PE 1 by `shm` for puts and by the adapter for atomics.
#[test]
fn fence_orders_shared_memory_and_the_adapter_in_ten_thousand_rounds() {
    for steps in [["put", "fence", "atomic"], ["atomic", "fence", "put"]] {
        data_then_flag(&mock(), steps).assert_passes();
    }
}

#[test]
fn fence_and_quiet_order_every_pair_of_puts_and_atomics() {
    for backend in [Backend::reorder(), mock(), unordered_mock()] {
        let backend = backend.divisor(50);
        for data in ["put", "atomic"] {
            for order in ["fence", "quiet"] {
                for flag in ["put", "atomic"] {
                    data_then_flag(&backend, [data, order, flag]).assert_passes();
                }
            }
        }
    }
}

/// So the tests above can fail.
#[test]
fn data_is_stale_over_the_mock_without_a_fence() {
    let backend = mock().mca("spml_mock_delay", "1ms");
    for (data, flag) in [("put", "put"), ("put", "atomic"), ("atomic", "put")] {
        let outcome = data_then_flag(&backend, [data, "nothing", flag]).run();
        assert!(outcome.stderr.contains("&data == round"), "{outcome}");
    }
}

#[test]
fn a_transport_carries_the_signals_and_strides_that_it_offers() {
    let offering = mock()
        .mca("spml_mock_put_signal", "true")
        .mca("spml_mock_strided", "true");
    let backend = offering.mca("spml_base_verbose", "1").divisor(50);
    let outcome = Job::on(&backend, Program::new("transfers_arrive").build(), 3).assert_passes();
    for operation in ["put_signal", "strided put", "strided get"] {
        assert!(
            outcome.stderr.contains(&format!("carried a {operation}")),
            "{outcome}"
        );
    }
}

/// Cross-memory attach on each node, and the adapter between them.
#[test]
fn a_transport_for_the_node_alone_works_by_keys() {
    let (cma, mock) = (test_plugin("cma"), mock_plugin());
    let path = std::env::join_paths([cma, mock].map(|file| file.with_file_name(""))).unwrap();
    let backend = Backend::default().mca("mca_base_component_path", path);
    let backend = backend.mca("spml", "cma,mock").on_nodes(UNEVEN).divisor(50);
    for program in [
        "transfers_arrive",
        "variables_are_symmetric",
        "no_stale_values",
        "heap_grows",
    ] {
        let program = Program::new(program).build();
        Job::on(&backend, &program, 3).assert_passes();
        Job::on(&backend.clone().with_unmoved_variables(), &program, 3).assert_passes();
    }
}
