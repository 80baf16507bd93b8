//! What tests of device code need: the simulator, and NVIDIA's compiler.

use std::path::PathBuf;

use crate::{Backend, Gpu, Program, built, repository};

pub fn path(relative: &str) -> String {
    repository().join(relative).display().to_string()
}

/// For warps of so many lanes. The simulator tells lanes apart by their call stacks.
pub fn for_the_simulator(lanes: u32) -> Program {
    let (support, warp) = (
        path("tests/programs/support"),
        format!("-DSIMULATOR_WARP={lanes}"),
    );
    Program::at("tests/programs/support/simulator/lanes.cpp")
        .flags(&["-O0", "-Wno-unknown-pragmas", "-I", &support, &warp])
        .flags(&["-DOXSHMEM_GPU_VENDOR=<simulator/vendor.h>"])
}

/// Has a double run the library's own kernels in the simulator too.
pub fn with_kernels(backend: Backend, lanes: u32) -> Backend {
    let source = path("tests/programs/support/simulator/program.cpp");
    let program =
        for_the_simulator(lanes).flags(&["-shared", "-fPIC", "-fvisibility=hidden", &source]);
    let backend = backend.env("GPU_DOUBLE_PROGRAM", program.build());
    backend
        .env("GPU_DOUBLE_KERNELS", "1")
        .mca("ctx_cuda_proxy_spin", "0")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Mapped,
    Queued,
    Ucx,
}

pub fn backend(way: Way, lanes: u32) -> Backend {
    let backend = match way {
        Way::Mapped => Backend::default().env("TEST_ALL_MAPPED", "1").divisor(60),
        Way::Queued => Backend::default()
            .mca("shmem_space_mapping", "false")
            .divisor(400),
        Way::Ucx => {
            let ucx = Backend::ucx().mca("spml_ucx_priority", "200");
            ucx.env("UCX_NET_DEVICES", "lo").divisor(1000)
        }
    };
    with_kernels(Gpu::Cuda.on(backend), lanes).env("GPU_DOUBLE_LEAKS", "1")
}

/// A file of the toolkit that `cargo xtask setup` installs.
pub fn toolkit(relative: &str) -> PathBuf {
    built("../cuda/nvidia/cu13").join(relative)
}
