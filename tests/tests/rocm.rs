//! Programs as ROCm's compiler builds them, and as its releases lay their libraries out.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use oxshmem_tests::{Backend, Gpu, Job, Process, Program, built, repository};
use tempfile::TempDir;

/// Compiles a source file of the repository, or one at an absolute path, into `scratch`.
fn hipcc(scratch: &TempDir, flags: &[&str], source: impl AsRef<Path>) -> PathBuf {
    let output = scratch.path().join("output");
    Process::new("hipcc")
        .args(["--offload-arch=gfx90a", "-Wall", "-Wextra", "-Werror"])
        .args(flags)
        .args([Path::new("-I"), &repository().join("runtime/include")])
        .args([&repository().join(source), Path::new("-o"), &output])
        .deadline(Duration::from_secs(300))
        .run()
        .assert_success();
    output
}

const KERNEL: &str = "
#include <hip/hip_runtime.h>
#pragma clang deprecated(__AMDGCN_WAVEFRONT_SIZE)
#include <shmemg.h>

__global__ void use(uint32_t *narrow, uint64_t *wide, int pe) {
    shmemg_uint32_atomic_and(narrow, shmemg_uint32_atomic_fetch_or(narrow, 6, pe), pe);
    shmemg_uint64_atomic_or(wide, shmemg_uint64_atomic_fetch_xor(wide, 6, pe), pe);
    shmemg_putmem_htg(wide, narrow, 256, pe);
}";

/// PCIe has atomics only for add, swap and compare-and-swap, and drops the others.
fn assert_atomics_cross_pcie(assembly: &str) {
    assert!(assembly.contains("_atomic_cmpswap"), "{assembly}");
    for lost in ["_atomic_and", "_atomic_or", "_atomic_xor"] {
        assert!(!assembly.contains(lost), "the kernel has {lost}");
    }
}

/// Without atomics on PCIe, HIP refuses to launch a kernel that may call the host.
#[test]
fn a_programs_kernel_needs_no_bitwise_atomic_hostcall_or_deprecated_macro() {
    let scratch = TempDir::new().unwrap();
    let source = scratch.path().join("use.cu");
    fs::write(&source, KERNEL).unwrap();
    let flags = ["--cuda-device-only", "-S", "-Qunused-arguments"];
    let assembly = fs::read_to_string(hipcc(&scratch, &flags, source)).unwrap();
    assert_atomics_cross_pcie(&assembly);
    assert!(!assembly.contains("hidden_hostcall_buffer"));
}

#[test]
fn the_kinds_kernel_needs_no_bitwise_atomic() {
    let clang = "-x hip --offload-arch=gfx90a --cuda-device-only -nogpulib -nogpuinc -O2 -S \
                 -Wall -Wextra -Werror -o -";
    let compiler = Process::new("clang-14").args(clang.split_whitespace());
    let compiler = compiler.args([repository().join("plugins/hip-kind/src/atomic.hip")]);
    assert_atomics_cross_pcie(&compiler.run().assert_success().stdout);
}

#[test]
fn the_kinds_kernel_loses_no_update() {
    let program = Program::at("tests/programs/vendors/hip_kernel_on_the_cpu.cpp");
    let program = program.flags(&["-Wno-attributes"]).build();
    Process::new(program).run().assert_success();
}

/// Flags to link with ROCm 7 in a directory that only the program's own RUNPATH names.
fn with_rocm_7() -> [String; 4] {
    let directory = Gpu::rocm_7().display().to_string();
    [
        format!("-L{directory}"),
        format!("-Wl,--enable-new-dtags,-rpath,{directory}"),
        "-Wl,--no-as-needed".into(),
        "-lamdhip64".into(),
    ]
}

fn on_rocm_7(program: &str) -> Job {
    let flags = with_rocm_7();
    let program = Program::new(program).flags(&flags.each_ref().map(String::as_str));
    let backend = Backend::default().env("TEST_CLASS", "hip").divisor(100);
    Job::on(&backend, program.build(), 2)
}

#[test]
fn hiprtc_is_found_beside_the_programs_hip() {
    on_rocm_7("device/atomics_in_a_space").assert_passes();
}

#[test]
fn finalizing_after_hips_destructors_calls_no_hip() {
    on_rocm_7("device/finalize_after_the_driver").assert_passes();
}

#[test]
fn a_library_that_is_opened_late_has_the_default_context() {
    let scratch = TempDir::new().unwrap();
    let source = "tests/programs/kernels/late_library.cu";
    let object = hipcc(&scratch, &["-fPIC", "-c"], source);
    let library = scratch.path().join("late.so");
    Process::new(built("oshc++"))
        .args([Path::new("-shared"), &object, Path::new("-o"), &library])
        .args(with_rocm_7())
        .run()
        .assert_success();
    let job = on_rocm_7("kernels/late_loader").args([library]);
    job.assert_passes();
}
