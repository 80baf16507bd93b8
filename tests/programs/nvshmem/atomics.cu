/* Atomics, by the host and by kernels. */
#include "harness.h"

/* Each step works on what the last one left in the neighbour's word. */
#define EXTENDED(N, T, IS)                                              \
    {                                                                   \
        T *word = (T *)job.words;                                       \
        nvshmem_##N##_atomic_set(word, 3, job.right), nvshmem_quiet();  \
        IS(nvshmem_##N##_atomic_swap(word, 6, job.right) == 3);         \
        IS(nvshmem_##N##_atomic_fetch(word, job.right) == 6);           \
    }
#define STANDARD(N, T, IS)                                              \
    EXTENDED(N, T, IS) {                                                \
        T *word = (T *)job.words;                                       \
        nvshmem_##N##_atomic_inc(word, job.right), nvshmem_quiet();     \
        nvshmem_##N##_atomic_add(word, (T)-2, job.right), nvshmem_quiet(); \
        IS(nvshmem_##N##_atomic_fetch_inc(word, job.right) == 5);       \
        IS(nvshmem_##N##_atomic_fetch_add(word, 4, job.right) == 6);    \
        IS(nvshmem_##N##_atomic_compare_swap(word, 9, 1, job.right) == 10);  \
        IS(nvshmem_##N##_atomic_compare_swap(word, 10, 12, job.right) == 10); \
        IS(nvshmem_##N##_atomic_fetch(word, job.right) == 12);          \
    }
#define BITWISE(N, T, IS)                                               \
    STANDARD(N, T, IS) {                                                \
        T *word = (T *)job.words;                                       \
        nvshmem_##N##_atomic_and(word, 6, job.right), nvshmem_quiet();  \
        nvshmem_##N##_atomic_or(word, 5, job.right), nvshmem_quiet();   \
        nvshmem_##N##_atomic_xor(word, 9, job.right), nvshmem_quiet();  \
        IS(nvshmem_##N##_atomic_fetch_and(word, 10, job.right) == 12);  \
        IS(nvshmem_##N##_atomic_fetch_or(word, 9, job.right) == 8);     \
        IS(nvshmem_##N##_atomic_fetch_xor(word, 3, job.right) == 9);    \
        IS(nvshmem_##N##_atomic_fetch(word, job.right) == 10);          \
    }
#ifdef NVSHMEM_ON_OXSHMEM
#define REALS(IS) EXTENDED(float, float, IS) EXTENDED(double, double, IS)
#else
/* NVSHMEM's swap of a double returns its bits, converted as if they were an integer. */
#define REALS(IS)
#endif
#define STEPS(IS) \
    REALS(IS) STANDARD(int, int, IS) STANDARD(size, size_t, IS) BITWISE(uint, unsigned, IS) BITWISE(uint64, uint64_t, IS)

__global__ void take_steps(Job job) { STEPS(EXPECT) }
__global__ void count_together(Job job) { nvshmem_uint64_atomic_add(job.words + 1, threadIdx.x, 0); }

void test_atomics() {
    fill<int>();
    LAUNCH(take_steps, 1, job);
    LAUNCH(count_together, 100, job);
    settle();
    CHECK(nvshmem_uint64_g(job.words + 1, 0) == 4950u * job.npes);
/* NVSHMEM's own need a network adapter. */
#ifdef NVSHMEM_ON_OXSHMEM
    STEPS(CHECK)
#endif
}
