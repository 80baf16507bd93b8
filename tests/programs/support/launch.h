/* Running a test's own kernel, on a GPU or in the simulator. */
#ifndef LAUNCH_H
#define LAUNCH_H

#include <shmemg.h>

enum { LANES = oxshmem_gpu::WARP };

#ifdef OXSHMEM_GPU_VENDOR
#define LAUNCH(kernel, blocks, threads, ...) simulate(blocks, threads, [&] { kernel(__VA_ARGS__); })
static inline const char *synchronize() { return nullptr; }
#else
#define LAUNCH(kernel, blocks, threads, ...) kernel<<<blocks, threads>>>(__VA_ARGS__)
static inline const char *synchronize() {
    const char *error = oxshmem_gpu::error_text(OXSHMEM_GPU_API(GetLastError)());
    return error ? error : oxshmem_gpu::error_text(OXSHMEM_GPU_API(DeviceSynchronize)());
}
#endif

#endif
