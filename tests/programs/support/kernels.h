/* What the tests of shmemg.h start from, on a GPU or in the simulator. */
#ifndef KERNELS_H
#define KERNELS_H

#include "launch.h"
#include "test.h"

enum { AREA = 256 << 10 };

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

/* How many tickets the context's queue has given out. */
__device__ inline uint64_t tickets(const shmemg_ctx_t &ctx) {
    return oxshmem_gpu::load(&oxshmem_gpu::queue_of(ctx)->claimed);
}

/* How many entries have those from `first` on. */
__device__ inline unsigned entries_since(const shmemg_ctx_t &ctx, uint64_t first) {
    const oxshmem_gpu::Queue *queue = oxshmem_gpu::queue_of(ctx);
    unsigned count = 0;
    for (uint64_t ticket = first; ticket < tickets(ctx); ticket++)
        count += oxshmem_gpu::load(&queue->entries[ticket % queue->depth].doorbell) == ticket + 1;
    return count;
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
