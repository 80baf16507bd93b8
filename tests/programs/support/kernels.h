/* What the tests of shmemg.h start from, on a GPU or in the simulator. */
#ifndef KERNELS_H
#define KERNELS_H

#include <shmemg.h>

#include "test.h"

enum { LANES = oxshmem_gpu::WARP, AREA = 256 << 10 };

/* What kernels are given. Both areas and the words are symmetric, and zero before each test. */
struct Job {
    shmemg_ctx_t ctx;
    int me, npes, left, right;
    unsigned char *inbox, *outbox;
    uint64_t *words;
    /* The line of the first EXPECT that failed. */
    int *failed;
};

extern Job job;
extern shmemx_kind_t kind;
extern shmemx_space_t space;

#define EXPECT(condition) ((condition) ? (void)0 : (void)(*job.failed = __LINE__))

#define SUCCEEDS(call) \
    ((call) == SHMEMX_SUCCESS ? (void)0 : check(0, __func__, __LINE__, shmemx_last_error()))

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

/* Waits for every PE's kernels, and ends this PE if an EXPECT failed in its own. */
void settle(const char *what);
/* Zeroes the symmetric memory on every PE. */
void wipe();

#define RUN(kernel, blocks, threads, ...)                    \
    do {                                                     \
        LAUNCH(kernel, blocks, threads, job, ##__VA_ARGS__); \
        settle(#kernel);                                     \
    } while (0)

/* A byte of a PE's outbox. It is never zero. */
__device__ inline unsigned char pattern(int pe, size_t at) {
    return (at * 131 + at / 251 * 7 + pe * 29) % 255 + 1;
}

__device__ inline unsigned grid_rank() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline unsigned grid_size() { return gridDim.x * blockDim.x; }

/* How many entries have gone into the queue to `pe`. */
__device__ inline uint64_t messages(const shmemg_ctx_t &ctx, int pe) {
    oxshmem_gpu::Peer peer = oxshmem_gpu::peer_of(ctx, pe);
    return peer.is_mapped() ? 0 : oxshmem_gpu::load(&peer.queue()->claimed);
}

/* A test adds itself to the suite, from whichever file it is in. */
struct Test {
    Test(const char *name, void (*body)());
};
#define TEST(name)                         \
    static void name();                    \
    static Test name##_entry(#name, name); \
    static void name()

#endif
