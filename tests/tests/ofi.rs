//! Jobs whose every operation goes through libfabric, on the loopback device.

use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{Atomic, Framework, Spml};
use oxshmem_tests::suite::passes_at_every_size;
use oxshmem_tests::{Backend, Gpu, Job, Process, Program, built, current_libfabric, suite};

fn loopback() -> Backend {
    // Unlike `--mca spml ofi`, this draws no warning that shared memory goes unused.
    Backend::tcp().mca("spml_ofi_priority", "200")
}

fn job(backend: &Backend, program: &str, pes: usize) -> Job {
    Job::on(backend, Program::new(program).build(), pes)
}

suite!(debian, loopback().sizes(&[1, 5]));
suite!(current, loopback().sizes(&[2]).with_current_libfabric());

fn kit<F: Framework + ?Sized>() -> Kit<F> {
    Kit::in_plugin(built("liboxshmem_ofi_rma.so"), "ofi")
}

fn conforms(settings: &[(&str, &str)]) {
    let set = |kit: Kit<dyn Spml>, (name, value): &(&str, &str)| kit.set(name, value);
    let spml = || settings.iter().fold(kit(), set);
    spml().run().assert_passed();
    kit::<dyn Atomic>().over(spml()).run().assert_passed();
}

/// Runs the calling test again with `variables`, and says whether this is that run.
fn is_apart(variables: &[(&str, &str)]) -> bool {
    const APART: &str = "TEST_APART";
    if std::env::var_os(APART).is_some() {
        return true;
    }
    let (this, test) = (std::env::current_exe().unwrap(), std::thread::current());
    let target = oxshmem_tests::target_directory();
    let process = Process::new(this).args(["--exact", test.name().unwrap()]);
    let process = process.env(APART, "1").env("CARGO_TARGET_DIR", target);
    let process = (variables.iter()).fold(process, |it, (name, value)| it.env(name, value));
    let outcome = process.run().assert_success();
    assert!(outcome.stdout.contains("1 passed"), "{outcome}");
    false
}

#[test]
fn both_conform() {
    conforms(&[]);
    conforms(&[("window", "4"), ("timeout", "2s")]);
}

#[test]
fn both_conform_with_a_current_libfabric() {
    // Two releases cannot be in one process.
    if let Some(library) = current_libfabric().filter(|_| is_apart(&[])) {
        conforms(&[("library", library.to_str().unwrap())]);
    }
}

/// A real provider that takes the calls which an adapter gets.
#[test]
fn both_conform_with_the_providers_writes_and_atomics() {
    conforms(&[("provider", "tcp;ofi_rxm"), ("atomics", "provider")]);
}

fn shim() -> String {
    let flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-lfabric"];
    let shim = Program::at("tests/shims/fabric.c").flags(&flags).build();
    shim.display().to_string()
}

/// `tests/shims/fabric.c` lists the modes.
fn on_adapter(backend: Backend, fabric: &str) -> Backend {
    backend
        .mca("spml_ofi_library", shim())
        .env("TEST_FABRIC", fabric)
}

macro_rules! adapters {
    ($($module:ident: $fabric:literal, $abilities:literal;)*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn both_conform() {
                if is_apart(&[("TEST_FABRIC", $fabric)]) {
                    conforms(&[("library", &shim())]);
                }
            }

            #[test]
            fn programs_pass() {
                programs_pass_on($fabric, $abilities);
            }
        }
    )*};
}

adapters! {
    slingshot: "cxi short-keys endpoint atomics fence reorder", "; atomics; delivery-complete; fences";
    efa: "efa basic local context atomics reorder", "; delivery-complete";
    few_atomics: "cxi basic endpoint local few-atomics fence reorder", "; delivery-complete; fences";
    no_delivery: "cxi no-delivery fence reorder", "";
}

fn programs_pass_on(fabric: &str, abilities: &str) {
    let backend = on_adapter(loopback(), fabric).sizes(&[3]).divisor(200);
    let outcome = job(&backend, "every_family", 3)
        .mca("spml_base_verbose", "1")
        .assert_passes();
    let name = fabric.split(' ').next().unwrap();
    let line = format!("using {name} on lo, of libfabric 1.17{abilities}\n");
    assert!(outcome.stderr.contains(&line), "{outcome}");
    for program in [
        "collectives_back_to_back",
        "locks_exclude",
        "network/computing_target",
        "no_stale_values",
        "threads_add_exactly",
    ] {
        passes_at_every_size(&backend, program);
    }
    for order in ["fence", "quiet"] {
        job(&backend, "network/block_then_flag", 3)
            .args([order])
            .assert_passes();
    }
}

#[test]
fn an_adapter_reaches_device_memory() {
    let backend = on_adapter(
        Gpu::Cuda.on(loopback()),
        "cxi endpoint hmem atomics fence reorder",
    );
    let backend = backend
        .mca("spml_base_verbose", "1")
        .env("GPU_DOUBLE_LEAKS", "1");
    for program in [
        "transfers_cross_kinds",
        "collectives_in_a_space",
        "spaces_grow",
    ] {
        let outcome = job(
            &backend.clone().on_nodes("a b"),
            &format!("device/{program}"),
            2,
        )
        .assert_passes();
        assert!(
            outcome.stderr.contains("reaches device memory itself"),
            "{outcome}"
        );
    }
}

#[test]
fn a_slingshot_job_without_a_vni_is_told_how_to_start() {
    let outcome = job(&on_adapter(loopback(), "cxi no-vni"), "one_put", 2).run();
    outcome.assert_failure_saying(&["SLINGSHOT_VNIS", "srun", "spml_ofi_provider=tcp"]);
}

#[test]
fn pes_with_different_providers_are_named() {
    let choose = r#"[ "$OXSHMEM_PE" = 0 ] || export OXSHMEM_MCA_spml_ofi_provider=tcp; exec "$@""#;
    let backend = on_adapter(loopback(), "efa no-wait").wrap_pe(["sh", "-c", choose, "sh"]);
    let outcome = job(&backend, "one_put", 2).run();
    outcome.assert_failure_saying(&["PE 0", "PE 1", "uses", "efa", "spml_ofi_provider"]);
}

#[test]
fn contexts_share_workers_beyond_the_limit() {
    let job = job(&loopback(), "threads_add_exactly", 2);
    job.mca("spml_ofi_workers", "2").assert_passes();
}

#[test]
fn nothing_waits_for_a_stopped_pe_but_a_quiet() {
    job(&loopback(), "network/nothing_waits", 3).assert_passes();
    job(&loopback(), "network/atomics_in_the_background", 2).assert_passes();
}

#[test]
fn signals_descriptors_and_idle_time_are_the_programs() {
    for backend in [Some(loopback()), loopback().with_current_libfabric()]
        .into_iter()
        .flatten()
    {
        let outcome = job(&backend, "network/undisturbed", 2).assert_passes();
        assert_eq!(outcome.stderr, "", "{outcome}");
        job(&backend, "network/children_hold_no_socket", 2).assert_passes();
    }
}

#[test]
fn without_a_usable_device_start_up_fails_and_says_why() {
    for (name, value) in [
        ("spml_ofi_devices", "absent0"),
        ("spml_ofi_provider", "absent0"),
    ] {
        let outcome = job(&loopback(), "one_put", 2)
            .mca("spml", "ofi")
            .mca(name, value)
            .run();
        outcome.assert_failure_saying(&["has no device", "absent0", "fi_info"]);
    }
}

#[test]
fn the_atomics_decline_without_their_spml() {
    let job = Job::new(Program::new("one_put").build(), 2);
    let outcome = job.mca("spml", "shm").mca("atomic", "ofi").run();
    outcome.assert_failure_saying(&["needs spml ofi"]);
}
