//! The kinds for GPUs, through each plugin's real code.

use oxshmem_tests::Gpu;

#[test]
fn the_kit_passes_and_leaks_nothing() {
    let kit = Gpu::Cuda.kit().env("GPU_DOUBLE_LEAKS", "1");
    kit.run().assert_success();
}
