//! `shmemg.h`: compiled for real GPUs, and run by a simulator through the real plugin and proxy.

use std::path::{Path, PathBuf};
use std::time::Duration;

use oxshmem_tests::kernels::{Way, backend, for_the_simulator, path, toolkit, with_kernels};
use oxshmem_tests::{Backend, Gpu, Job, Process, Program, built, repository};

const SUITE: &[&str] = &["main", "transfers", "ordering", "contexts", "shapes"];
const COLLECTIVES: &[&str] = &["collectives/main", "collectives/in_kernels"];

fn simulated(files: &[&str], lanes: u32) -> PathBuf {
    let files = Vec::from_iter(
        files
            .iter()
            .map(|name| path(&format!("tests/programs/kernels/{name}.cu"))),
    );
    let files = Vec::from_iter(files.iter().map(String::as_str));
    for_the_simulator(lanes)
        .flags(&["-xc++"])
        .flags(&files)
        .flags(&["-xnone"])
        .build()
}

fn job(way: Way, lanes: u32, pes: usize) -> Job {
    let reach = if way == Way::Mapped {
        "mapped"
    } else {
        "queued"
    };
    Job::on(&backend(way, lanes), simulated(SUITE, lanes), pes).args(["cuda", reach])
}

/// One row in so many is tried.
fn collectives(backend: Backend, pes: usize, divisor: u32) -> Job {
    Job::on(&backend.divisor(divisor), simulated(COLLECTIVES, 32), pes)
}

const FORMS: &str = "host,stream,graph,thread,warp,block";

#[test]
fn every_collective_agrees_with_the_cpu() {
    collectives(backend(Way::Mapped, 32), 3, 1)
        .args([FORMS])
        .assert_passes();
}

#[test]
fn collectives_agree_through_queues_and_over_ucx() {
    collectives(backend(Way::Queued, 32), 3, 8)
        .args([FORMS])
        .assert_passes();
    collectives(backend(Way::Ucx, 32), 2, 12)
        .args([FORMS])
        .assert_passes();
}

#[test]
fn collectives_agree_across_nodes() {
    let backend = with_kernels(Backend::mock_nic_and_gpu("a a b b", "accept"), 32);
    collectives(backend.env("TEST_CLASS", "cuda"), 4, 10)
        .args([FORMS])
        .assert_passes();
}

#[test]
fn collectives_agree_where_one_member_maps_nobody() {
    let blind = r#"[ "$OXSHMEM_PE" != 1 ] || export GPU_DOUBLE_PEERS=0; exec "$@""#;
    let backend = with_kernels(Gpu::Cuda.backend(), 32).wrap_pe(["sh", "-c", blind, "sh"]);
    collectives(backend, 3, 8).args([FORMS]).assert_passes();
}

#[test]
fn strided_transfers_reach_a_mapped_neighbour_that_grants_nothing() {
    let backend = Gpu::Cuda
        .backend()
        .env("TEST_CLASS", "host,cuda")
        .mca("spml_shm_direct", "false");
    Job::on(&backend, Program::new("vendors/long_column").build(), 2).assert_passes();
}

#[test]
fn an_active_sets_broadcast_crosses_nodes() {
    let program = Program::new("vendors/broadcast_of_an_active_set")
        .flags(&["-Wno-deprecated-declarations"])
        .build();
    Job::on(&Backend::mock_nic_and_gpu("a a b b", "accept"), program, 4).assert_passes();
}

/// The second meets in several rounds.
#[test]
fn collectives_agree_on_one_pe_and_on_many() {
    for pes in [1, 19] {
        collectives(backend(Way::Mapped, 32), pes, 30)
            .args(["host,stream,block"])
            .assert_passes();
    }
}

/// One goes through the landing buffer in several parts, and the other takes two launches.
#[test]
fn long_collectives_agree() {
    for (way, bytes) in [(Way::Queued, "4500000"), (Way::Mapped, "16800000")] {
        collectives(backend(way, 32), 2, 1)
            .args(["stream", bytes])
            .assert_passes();
    }
}

#[test]
fn hip_has_the_same_collectives() {
    let backend = with_kernels(Gpu::Hip.backend(), 64).env("TEST_ALL_MAPPED", "1");
    let job = Job::on(&backend.divisor(10), simulated(COLLECTIVES, 64), 3);
    job.args([FORMS]).assert_passes();
}

#[test]
fn host_collectives_do_without_kernels() {
    let job = collectives(Gpu::Cuda.backend(), 3, 8).args(["host"]);
    let outcome = job.mca("scoll_base_verbose", "1").assert_passes();
    outcome.assert_success_saying(&["PE 2: scoll gpu: collectives are left to other components"]);
}

fn in_c(way: Way, name: &str) -> Job {
    Job::on(
        &backend(way, 32),
        Program::new(&format!("vendors/{name}")).build(),
        2,
    )
}

#[test]
fn stream_calls_work_from_plain_c() {
    for (way, capability) in [(Way::Mapped, "9"), (Way::Queued, "7")] {
        in_c(way, "calls_on_a_stream")
            .env("GPU_DOUBLE_CAPABILITY", capability)
            .assert_passes();
    }
    for (mistake, text) in [
        ("root", "root PE 2 is out of range"),
        ("buffer", "shmemg_long_sum_reduce_on_stream"),
        ("source", "PE 1: shmemg_long_broadcast_on_stream"),
        ("team", "the team is SHMEM_TEAM_INVALID"),
        ("death", "SIGABRT"),
    ] {
        in_c(Way::Mapped, "calls_on_a_stream")
            .args([mistake])
            .run()
            .assert_failure_saying(&[text]);
    }
}

#[test]
fn host_calls_take_one_copy_or_kernel() {
    in_c(Way::Mapped, "work_stays_on_the_device")
        .args(["mapped"])
        .assert_passes();
    in_c(Way::Queued, "work_stays_on_the_device").assert_passes();
}

#[test]
fn an_adapters_writes_are_flushed_where_the_gpu_needs_it() {
    let program = Program::new("vendors/writes_of_adapters_are_flushed").build();
    for (ordering, flushes) in [("0", "1"), ("100", "0")] {
        let job = Job::on(&Backend::mock_nic_and_gpu("a b", "accept"), &program, 2);
        job.env("GPU_DOUBLE_ORDERING", ordering)
            .args([flushes])
            .assert_passes();
    }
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
    let job = Job::on(&with_kernels(backend, 32), simulated(SUITE, 32), 3).args(["cuda", "mixed"]);
    let outcome = job.mca("ctx_base_verbose", "1").assert_passes();
    for summary in [
        "PE 1: ctx cuda: a context with 1 mapped PEs, and for 2 others",
        "PE 2: ctx cuda: a context with 2 mapped PEs, and for 1 others",
    ] {
        assert!(outcome.stderr.contains(summary), "{outcome}");
    }
}

#[test]
fn the_suite_passes_with_wavefronts_and_queues_shorter_than_one() {
    job(Way::Queued, 64, 3)
        .mca("ctx_cuda_queue_depth", "2")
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
        (Way::Mapped, "no_team", "the team is SHMEM_TEAM_INVALID"),
        (Way::Mapped, "old_team", "it has been destroyed"),
        (
            Way::Queued,
            "root",
            "the root PE 2 is out of range: the team has PEs 0 to 1",
        ),
        (
            Way::Mapped,
            "buffer",
            "address 0x1230 is not symmetric: 8 bytes",
        ),
        (Way::Queued, "stride", "is not symmetric: 17179869192 bytes"),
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
    Job::on(
        &with_kernels(Gpu::Hip.on(backend.divisor(1000)), 64),
        simulated(SUITE, 64),
        2,
    )
    .args(["hip", "queued"])
    .assert_passes();
}

/// The last has every collective's code, and `xtask lint` compiles it for sm_90 too.
const SOURCES: [&str; 5] = [
    "examples/kernel_ring.cu",
    "examples/kernel_jacobi.cu",
    "tests/programs/kernels/contexts.cu",
    "tests/programs/kernels/shapes.cu",
    "plugins/gpu-ctx/kernels/kernels.cu",
];

fn compile(compiler: impl AsRef<Path>, flags: &[&str], source: &str) {
    let scratch = tempfile::tempdir().unwrap();
    Process::new(compiler.as_ref())
        .args(flags)
        .args(["-I", &path("runtime/include"), "-c", &path(source), "-o"])
        .args([scratch.path().join("object.o")])
        .deadline(Duration::from_secs(300))
        .run()
        .assert_success();
}

#[test]
fn kernels_compile_for_sm_90() {
    let flags = [
        "-arch=sm_90",
        "-Werror=all-warnings",
        "-Xcompiler=-Wall,-Wextra,-Werror",
    ];
    SOURCES[..4]
        .iter()
        .for_each(|source| compile(toolkit("bin/nvcc"), &flags, source));
}

#[test]
fn kernels_compile_for_gfx90a() {
    let flags = ["--offload-arch=gfx90a", "-Wall", "-Wextra", "-Werror"];
    SOURCES
        .iter()
        .for_each(|source| compile("hipcc", &flags, source));
}

/// Debian's ROCm is older than this GPU, so there is nothing to link with.
#[test]
fn kernels_compile_for_gfx942() {
    let flags = "-xhip --offload-arch=gfx942 --cuda-device-only -nogpulib -O2 -S -Qunused-arguments -Wall -Wextra -Werror";
    let flags = Vec::from_iter(flags.split(' '));
    SOURCES
        .iter()
        .for_each(|source| compile("clang++-19", &flags, source));
}

#[test]
fn hiprtc_compiles_what_the_plugin_gives_it() {
    let source = tempfile::NamedTempFile::new().unwrap();
    let job = Job::on(
        &with_kernels(Gpu::Hip.backend(), 64),
        Program::new("vendors/calls_on_a_stream").build(),
        1,
    );
    job.env("GPU_DOUBLE_SOURCE", source.path()).assert_passes();
    assert!(
        std::fs::read_to_string(&source)
            .unwrap()
            .contains("oxshmem_on_stream")
    );
    let compiler = Program::new("kernels/hiprtc").flags(&["-D__HIP_PLATFORM_AMD__", "-lamdhip64"]);
    Process::new(compiler.build())
        .args([source.path()])
        .run()
        .assert_success();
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
    let layer = repository().join("runtime/nvshmem");
    for (name, place) in [
        ("bin", &release),
        ("lib", &release),
        ("include", &include),
        ("nvshmem", &layer),
    ] {
        std::os::unix::fs::symlink(place, prefix.path().join(name)).unwrap();
    }
    let rig = Gpu::RealNvidia.process(path("tests/rigs/kernels/run"));
    rig.args([prefix.path()])
        .deadline(Duration::from_secs(2400))
        .run()
        .assert_success();
}
