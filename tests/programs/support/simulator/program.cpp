/* The library's own kernels, for the simulator. */
#include "program.h"

#include "../../../../plugins/gpu-ctx/kernels/kernels.cu"

template <class A, void (*KERNEL)(A)>
static void run(unsigned blocks, unsigned threads, const void *argument) {
    simulate(blocks, threads, [&] { KERNEL(*(const A *)argument); });
}

#define ROW(kernel, A) {#kernel, sizeof(oxshmem_gpu::A), run<oxshmem_gpu::A, kernel>}

extern "C" __attribute__((visibility("default"))) const simulated_kernel kernels[] = {
    ROW(oxshmem_on_stream, StreamCall), ROW(oxshmem_on_grid, StreamCall),
    ROW(oxshmem_for_host, HostCall)};
