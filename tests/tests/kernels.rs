//! `shmemg.h`: compiled for real GPUs, and run by a simulator through the real plugin and proxy.

use std::path::{Path, PathBuf};
use std::time::Duration;

use oxshmem_tests::{Backend, Gpu, Job, Process, Program, built, repository};

const SUITE: [&str; 4] = ["main", "transfers", "ordering", "contexts"];

fn path(relative: &str) -> String {
    repository().join(relative).display().to_string()
}

/// The suite, for warps of so many lanes. The simulator tells lanes apart by their call stacks.
fn simulated(lanes: u32) -> PathBuf {
    let files = SUITE.map(|name| path(&format!("tests/programs/kernels/{name}.cu")));
    let (support, warp) = (
        path("tests/programs/support"),
        format!("-DSIMULATOR_WARP={lanes}"),
    );
    Program::at("tests/programs/support/simulator/lanes.cpp")
        .flags(&["-O0", "-Wno-unknown-pragmas", "-I", &support, &warp])
        .flags(&["-DOXSHMEM_GPU_VENDOR=<simulator/vendor.h>", "-xc++"])
        .flags(&files.each_ref().map(String::as_str))
        .flags(&["-xnone"])
        .build()
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Mapped,
    Queued,
    Ucx,
}

fn job(way: Way, lanes: u32, pes: usize) -> Job {
    let backend = match way {
        Way::Mapped => Backend::default().divisor(60),
        Way::Queued => Backend::default()
            .mca("shmem_space_mapping", "false")
            .divisor(400),
        Way::Ucx => {
            let ucx = Backend::ucx().mca("spml_ucx_priority", "200");
            ucx.env("UCX_NET_DEVICES", "lo").divisor(1000)
        }
    };
    let reach = if way == Way::Mapped {
        "mapped"
    } else {
        "queued"
    };
    Job::on(&Gpu::Cuda.on(backend), simulated(lanes), pes)
        .env("GPU_DOUBLE_KERNELS", "1")
        .env("GPU_DOUBLE_LEAKS", "1")
        .mca("ctx_cuda_proxy_spin", "0")
        .args(["cuda", reach])
}

#[test]
fn the_suite_passes_with_mapped_peers() {
    job(Way::Mapped, 32, 3).assert_passes();
}

#[test]
fn the_suite_passes_through_queues() {
    job(Way::Queued, 32, 2).assert_passes();
}

#[test]
fn the_suite_passes_over_ucx() {
    job(Way::Ucx, 32, 2).assert_passes();
}

/// The transport reaches device memory itself, and the PEs of a node are not neighbours in rank.
#[test]
fn the_suite_passes_with_queues_only_to_another_node() {
    let backend = Backend::mock_nic_and_gpu("a b a", "accept").divisor(1000);
    let job = Job::on(&backend, simulated(32), 3).args(["cuda", "mixed"]);
    let job = job
        .env("GPU_DOUBLE_KERNELS", "1")
        .mca("ctx_cuda_proxy_spin", "0");
    let outcome = job.mca("ctx_base_verbose", "1").assert_passes();
    for summary in [
        "PE 1: ctx cuda: a context with 1 mapped PEs and 2 queues",
        "PE 2: ctx cuda: a context with 2 mapped PEs and 1 queues",
    ] {
        assert!(outcome.stderr.contains(summary), "{outcome}");
    }
}

#[test]
fn the_suite_passes_with_wavefronts_and_queues_shorter_than_one() {
    job(Way::Queued, 64, 3)
        .mca("ctx_cuda_queue_depth", "4")
        .assert_passes();
}

#[test]
fn a_kernels_mistake_ends_the_job_and_is_named() {
    for (way, mistake, text) in [
        (
            Way::Mapped,
            "pe",
            "thread 5 of block 1 of a kernel: PE -3 is out of range",
        ),
        (
            Way::Queued,
            "address",
            "address 0x1230 is not symmetric: 8 bytes",
        ),
        (
            Way::Mapped,
            "length",
            "is not symmetric: 18446744073709551615 bytes",
        ),
        (
            Way::Queued,
            "alignment",
            "is misaligned for a value of 4 bytes",
        ),
        (Way::Mapped, "comparison", "comparison 99 is none of"),
        (Way::Mapped, "signal", "signal operation 42 is none of"),
        (
            Way::Queued,
            "local_buffer",
            "a kernel's put of 262144 bytes: PE 1",
        ),
    ] {
        job(way, 32, 2)
            .args([format!("mistake_{mistake}")])
            .run()
            .assert_failure_saying(&[text]);
    }
}

#[test]
fn a_context_that_cannot_be_made_says_why() {
    for (name, value, cause) in [
        ("ctx_cuda_queue_memory", "500", "queue_memory parameter"),
        ("ctx", "^cuda", "ctx cuda"),
    ] {
        let outcome = job(Way::Queued, 32, 2).mca(name, value).run();
        let is_named = |line: &str| line.contains("shmemg_ctx_create") && line.contains(cause);
        assert!(!outcome.status.success(), "{outcome}");
        assert!(outcome.stderr.lines().any(is_named), "{outcome}");
    }
}

#[test]
fn the_hip_component_serves_the_hip_kind() {
    let backend = Backend::default().mca("shmem_space_mapping", "false");
    Job::on(&Gpu::Hip.on(backend.divisor(1000)), simulated(64), 2)
        .env("GPU_DOUBLE_KERNELS", "1")
        .args(["hip", "queued"])
        .assert_passes();
}

const SOURCES: [&str; 2] = ["examples/kernel_ring.cu", "examples/kernel_jacobi.cu"];

/// A file of the toolkit that `cargo xtask setup` installs.
fn toolkit(relative: &str) -> PathBuf {
    built("../cuda/nvidia/cu13").join(relative)
}

fn compile(compiler: impl AsRef<Path>, flags: &[&str]) {
    let scratch = tempfile::tempdir().unwrap();
    for source in SOURCES
        .into_iter()
        .chain(["tests/programs/kernels/contexts.cu"])
    {
        Process::new(compiler.as_ref())
            .args(flags)
            .args(["-I", &path("runtime/include"), "-c", &path(source), "-o"])
            .args([scratch.path().join("object.o")])
            .deadline(Duration::from_secs(300))
            .run()
            .assert_success();
    }
}

#[test]
fn the_examples_compile_for_sm_90() {
    let strict = "-Xcompiler=-Wall,-Wextra,-Werror";
    compile(
        toolkit("bin/nvcc"),
        &["-arch=sm_90", "-Werror=all-warnings", strict],
    );
}

#[test]
fn the_examples_compile_for_gfx90a() {
    compile(
        "hipcc",
        &["--offload-arch=gfx90a", "-Wall", "-Wextra", "-Werror"],
    );
}

#[test]
fn the_header_compiles_under_nvrtc() {
    let [include, lib] = ["include", "lib"].map(|part| toolkit(part).display().to_string());
    let compiler = Program::new("kernels/nvrtc")
        .flags(&["-isystem", &include, "-L", &lib, "-l:libnvrtc.so.13"])
        .build();
    let compiler = Process::new(compiler).env("LD_LIBRARY_PATH", lib);
    let ptx = compiler
        .args([path("runtime/include")])
        .run()
        .assert_success()
        .stdout;
    assert!(
        ptx.contains(".entry send") && ptx.contains("shmemg_default_ctx["),
        "{ptx}"
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_suite_and_the_examples_pass_on_a_real_gpu() {
    let prefix = tempfile::tempdir().unwrap();
    let (release, include) = (built("."), repository().join("runtime/include"));
    for (name, place) in [("bin", &release), ("lib", &release), ("include", &include)] {
        std::os::unix::fs::symlink(place, prefix.path().join(name)).unwrap();
    }
    let rig = Gpu::RealNvidia.process(path("tests/rigs/kernels/run"));
    rig.args([prefix.path()])
        .deadline(Duration::from_secs(1200))
        .run()
        .assert_success();
}
