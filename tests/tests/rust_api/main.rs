//! The safe Rust API, tested the way that its users test: through `oxshmem::test`.

mod collectives;
mod failures;
mod memory;
mod one_sided;
mod places;

use std::env;

use oxshmem::{Job, Result};
use oxshmem_tests::transports::reorder_plugin;
use oxshmem_tests::{Gpu, Process, built};

/// Runs `body` at several job sizes. Each back end below runs the tests that call it again.
fn at_every_size(body: impl Fn(&Job) -> Result<()>) {
    let sizes: &[usize] = match env::var_os("TEST_BACKEND") {
        Some(_) => &[3],
        None => &[1, 2, 3, 7],
    };
    sizes.iter().for_each(|&pes| oxshmem::test(pes, &body));
}

/// The PEs before and after this one, round a ring.
fn neighbours(job: &Job) -> (usize, usize) {
    let (me, n_pes) = (job.pe(), job.n_pes());
    ((me + n_pes - 1) % n_pes, (me + 1) % n_pes)
}

fn again(adjust: impl FnOnce(Process) -> Process) {
    let process = Process::new(env::current_exe().unwrap())
        .args([
            "--test-threads=1",
            "collectives::",
            "memory::",
            "one_sided::",
        ])
        .env("OSHRUN", built("oshrun"))
        // For a run with no launcher.
        .env("OXSHMEM_PREFIX", built("oshrun").with_file_name(""))
        .env("TEST_BACKEND", "1");
    let outcome = adjust(process).run().assert_success();
    assert!(
        outcome.stdout.contains("phase_sees_every_context ... ok"),
        "{outcome}"
    );
}

#[test]
fn again_over_ucx() {
    again(|process| {
        process
            .env("OXSHMEM_MCA_spml", "ucx")
            .env("UCX_TLS", "tcp")
            .env("UCX_NET_DEVICES", "lo")
    });
}

#[test]
fn again_in_check_mode() {
    again(|process| process.env("OXSHMEM_MCA_shmem_check", "1"));
}

#[test]
fn again_over_a_transport_that_reorders() {
    let directory = reorder_plugin().parent().unwrap();
    again(|process| {
        process
            .env("OXSHMEM_MCA_mca_base_component_path", directory)
            .env("OXSHMEM_MCA_spml", "reorder")
    });
}

#[test]
fn again_with_spaces_on_the_cuda_double() {
    let add = |process: Process, (name, value)| process.env(name, value);
    again(|process| Gpu::Cuda.environment().into_iter().fold(process, add));
}
