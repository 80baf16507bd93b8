//! The plugins that other tests lean on conform, with each ability that they are there for.

use oxshmem_framework::conformance::{Finding, Kit, Report};
use oxshmem_framework::{Atomic, MemKind, Spml};
use oxshmem_tests::transports::{mock_plugin, test_plugin};

/// A skip of one of `checks` is not enough.
#[track_caller]
fn assert_passed_with(report: Report, checks: &[&str]) {
    report.assert_passed();
    for &check in checks {
        let has_passed = report.findings().contains(&(check, Finding::Passed));
        assert!(has_passed, "{report}");
    }
}

fn spml(name: &'static str) -> Kit<dyn Spml> {
    Kit::in_plugin(test_plugin(name), name)
}

#[test]
fn the_mock_offers_signals_and_strides_when_told_to() {
    let mock = || Kit::<dyn Spml>::in_plugin(mock_plugin(), "mock");
    for (offer, check) in [
        ("put_signal", "signals_follow_their_data"),
        ("strided", "strided_transfers_leave_the_gaps"),
    ] {
        mock().set(offer, true).only(check).run().assert_passed();
        assert!(mock().only(check).run().skipped().is_some());
    }
    let atomics = Kit::<dyn Atomic>::in_plugin(mock_plugin(), "mock").set("pause", "50us");
    let kit = atomics.over(mock().set("put_signal", true));
    kit.only("signals_are_atomic_with_it").run().assert_passed();
}

#[test]
fn cma_needs_no_mapping() {
    assert_passed_with(spml("cma").run(), &["keys_need_no_mapping"]);
}

#[test]
fn trivial_conforms() {
    spml("trivial").run().assert_passed();
}

#[test]
fn hbm_conforms_within_its_capacity() {
    let hbm = || Kit::<dyn MemKind>::in_plugin(test_plugin("hbm"), "hbm");
    hbm().run().assert_passed();
    // Each of its three rounds commits 512K, and gives that back.
    let within = |capacity| hbm().set("capacity", capacity).only("new_bytes_are_zero");
    within("512K").run().assert_passed();
    let report = within("511K").run().to_string();
    assert!(report.contains("hbm is full"), "{report}");
}
