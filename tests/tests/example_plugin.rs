//! The example plugin, built as a vendor would and dropped into an installation.

use std::fs;

use oxshmem_tests::transports::{cargo_in_example, reorder_plugin};
use oxshmem_tests::{Installation, Process, Program};

fn installation() -> Installation {
    let plugin = fs::read(reorder_plugin()).expect("the built plugin");
    Installation::default().with("lib/oxshmem/reorder.so", plugin)
}

fn configured() -> Installation {
    let settings = "spml = reorder\nspml_reorder_seed = 42\nspml_reorder_delay = 1ms\n";
    installation().with("etc/oxshmem/mca-params.conf", settings)
}

#[test]
fn its_own_tests_run_the_conformance_kit() {
    let output = cargo_in_example("test");
    assert!(output.contains("test conforms ... ok"), "{output}");
}

#[test]
fn oshinfo_lists_it_with_its_settings() {
    let arguments = "--parsable --param spml reorder --level 9";
    for (installation, seed) in [(installation(), 1), (configured(), 42)] {
        let outcome = installation.oshinfo(arguments).run().assert_success();
        let line = format!("mca:spml:reorder:param:spml_reorder_seed:value:{seed}");
        assert!(outcome.stdout.lines().any(|it| it == line), "{outcome}");
    }
}

#[test]
fn a_job_selects_it_only_when_told_to() {
    let verbose = "--mca spml_base_verbose 1";
    let outcome = installation().job(verbose).run();
    outcome.assert_success_saying(&["PE 0: spml reorder: lost"]);
    let outcome = configured().job(verbose).run();
    outcome.assert_success_saying(&["PE 2: spml reorder: seed 42, delays of up to 1ms"]);
}

#[test]
fn a_program_fails_over_it_for_lack_of_a_fence() {
    let installation = configured();
    let run = |order, flag| {
        Process::new(installation.path("bin/oshrun"))
            .args(["-n", "2"])
            .args([Program::new("ordering/data_then_flag").build()])
            .args(["put", order, flag])
    };
    for flag in ["put", "atomic"] {
        let outcome = run("nothing", flag).run();
        assert!(!outcome.status.success(), "{outcome}");
        assert!(outcome.stderr.contains("&data == round"), "{outcome}");
        let fenced = run("fence", flag).env("TEST_DIVISOR", "50");
        fenced.run().assert_success();
    }
}
