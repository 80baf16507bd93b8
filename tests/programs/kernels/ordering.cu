/* Atomics, signals, fences, waits and barriers. Round trips are few: PEs may share one GPU. */
#include "../support/kernels.h"

#define ATOMICS(N, T, word)                                                       \
    {                                                                             \
        T *it = (T *)(word) + 1;                                                  \
        int pe = job.right;                                                       \
        shmemg##N##_atomic_set(it, -7, pe);                                       \
        shmemg_pe_fence(pe);                                                      \
        EXPECT(shmemg##N##_atomic_fetch_add(it, -3, pe) == -7);                   \
        EXPECT(shmemg##N##_atomic_fetch_inc(it, pe) == -10);                      \
        EXPECT(shmemg##N##_atomic_compare_swap(it, 0, 1, pe) == -9);              \
        EXPECT(shmemg##N##_atomic_compare_swap(it, -9, -1, pe) == -9);            \
        EXPECT(shmemg##N##_atomic_fetch_and(it, -16, pe) == -1);                  \
        EXPECT(shmemg##N##_atomic_fetch_or(it, 19, pe) == -16);                   \
        EXPECT(shmemg##N##_atomic_fetch_xor(it, 6, pe) == -13);                   \
        EXPECT(shmemg_ctx##N##_atomic_swap(job.ctx, it, -1, pe) == -11);          \
        shmemg##N##_atomic_add(it, 5, pe);                                        \
        shmemg_fence();                                                           \
        shmemg##N##_atomic_xor(it, 5, pe);                                        \
        shmemg_quiet();                                                           \
        EXPECT(shmemg##N##_atomic_fetch(it, pe) == 1);                            \
        EXPECT(shmemg##N##_g(it - 1, pe) == 0 && shmemg##N##_g(it + 1, pe) == 0); \
    }

static __global__ void use_atomics(Job job) {
    ATOMICS(_int32, int32_t, job.words)
    ATOMICS(_int64, int64_t, job.words + 4)
    EXPECT(shmemg_double_atomic_swap((double *)job.words + 8, 2.5, job.right) == 0);
    EXPECT(shmemg_double_atomic_fetch((double *)job.words + 8, job.right) == 2.5);
}

TEST(atomics_touch_one_word) { RUN(use_atomics, 1, 1); }

enum { TAKERS = 2 * 40, ODD_ONES = 5 };

/* The old values are tickets, so each is given once. Unequal operands do not merge. */
static __global__ void take_tickets(Job job) {
    if (threadIdx.x % 5 != 4)
        job.inbox[shmemg_uint64_atomic_fetch_add(job.words, 3, 0) / 3]++;
    if (grid_rank() < ODD_ONES)
        shmemg_uint64_atomic_add(job.words + 1, grid_rank(), 0);
    shmemg_quiet();
}

static __global__ void count_tickets(Job job) {
    unsigned total = job.npes * TAKERS * 4 / 5, holders = 0;
    EXPECT(shmemg_uint64_g(job.words, 0) == 3 * total);
    EXPECT(shmemg_uint64_g(job.words + 1, 0) == job.npes * 10u);
    for (int pe = 0; pe < job.npes && threadIdx.x < total; pe++)
        holders += shmemg_uchar_g(job.inbox + threadIdx.x, pe);
    EXPECT(holders == (threadIdx.x < total));
}

TEST(additions_from_all_lanes_and_pes_lose_nothing) {
    RUN(take_tickets, 2, TAKERS / 2);
    RUN(count_tickets, 1, 64 * job.npes);
}

enum { MESSAGE = 3000, ROUNDS = 8 };

static __global__ void signal_rounds(Job job) {
    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned char *to = job.inbox + round * MESSAGE, *from = job.outbox + round * MESSAGE;
        uint64_t *flag = job.words + round;
        if (round % 4 == 0)
            shmemg_putmem_signal_tg(to, from, MESSAGE, flag, 7, SHMEM_SIGNAL_SET, job.right);
        else if (round % 4 == 1 && threadIdx.x < LANES)
            shmemg_uchar_put_signal_nbi_htg(to, from, MESSAGE, flag, 7, SHMEM_SIGNAL_ADD,
                                            job.right);
        else if (round % 4 == 2 && threadIdx.x == 0) {
            shmemg_putmem_nbi(to, from, MESSAGE, job.right);
            shmemg_fence();
            shmemg_uint64_p(flag, 7, job.right);
        } else if (round % 4 == 3 && threadIdx.x == 0) {
            shmemg_putmem_nbi(to, from, MESSAGE, job.right);
            shmemg_pe_fence(job.right);
            shmemg_signal_add(flag, 3, job.right);
            shmemg_putmem_signal(nullptr, nullptr, 0, flag, 4, SHMEM_SIGNAL_ADD, job.right);
        }
        /* It was read before, so a stale line in a cache would show. */
        EXPECT(to[threadIdx.x] == 0 ||
               to[threadIdx.x] == pattern(job.left, to - job.inbox + threadIdx.x));
        if (threadIdx.x == 0)
            EXPECT(shmemg_signal_wait_until(flag, SHMEM_CMP_GE, 7) == 7);
        __syncthreads();
        for (unsigned i = threadIdx.x; i < MESSAGE; i += blockDim.x)
            EXPECT(to[i] == pattern(job.left, round * MESSAGE + i));
    }
    shmemg_quiet();
}

TEST(data_arrives_before_its_signal) { RUN(signal_rounds, 1, 96); }

static __global__ void compare(Job job) {
    short *word = (short *)job.words + 1;
    shmemg_short_p(word, -2, job.right);
    shmemg_short_wait_until(word, SHMEM_CMP_LT, 0);
    for (short other = -3; other <= -1; other++) {
        EXPECT(shmemg_short_test(word, SHMEM_CMP_EQ, other) == (-2 == other));
        EXPECT(shmemg_short_test(word, SHMEM_CMP_NE, other) == (-2 != other));
        EXPECT(shmemg_short_test(word, SHMEM_CMP_GT, other) == (-2 > other));
        EXPECT(shmemg_short_test(word, SHMEM_CMP_GE, other) == (-2 >= other));
        EXPECT(shmemg_short_test(word, SHMEM_CMP_LT, other) == (-2 < other));
        EXPECT(shmemg_short_test(word, SHMEM_CMP_LE, other) == (-2 <= other));
    }
    EXPECT(shmemg_ushort_test((unsigned short *)word, SHMEM_CMP_GT, 0));
    shmemg_threadfence_system();
    EXPECT(shmemg_signal_fetch(job.words) == 0xfffe0000);
}

TEST(waits_and_tests_compare) { RUN(compare, 1, 1); }

static __global__ void barrier_rounds(Job job) {
    for (unsigned round = 1; round <= 6; round++) {
        uint64_t *row = job.words + round % 2 * 64;
        if (threadIdx.x < 32)
            shmemg_uint64_p(row + threadIdx.x, round * 100 + job.me, job.right);
        __syncthreads();
        if (round % 3 == 0)
            shmemg_barrier_all_tg();
        else if (round % 3 == 1 && threadIdx.x < LANES)
            shmemg_ctx_barrier_all_htg(job.ctx);
        else if (round % 3 == 2 && threadIdx.x == 0)
            shmemg_quiet(), shmemg_sync_all();
        __syncthreads();
        EXPECT(row[threadIdx.x % 32] == round * 100 + job.left);
    }
}

TEST(a_barrier_completes_puts) { RUN(barrier_rounds, 1, 96); }

/* More waiting blocks than a GPU holds leave no room for a kernel of the runtime's. */
static __global__ void wait_everywhere(Job job) {
    if (grid_rank() == 0)
        shmemg_putmem_signal(job.inbox, job.outbox, 5000, job.words, 1, SHMEM_SIGNAL_SET,
                             job.right);
    if (threadIdx.x == 0)
        shmemg_signal_wait_until(job.words, SHMEM_CMP_EQ, 1);
    __syncthreads();
    EXPECT(job.inbox[4999] == pattern(job.left, 4999));
}

TEST(a_signal_reaches_a_gpu_that_is_full) {
#ifdef OXSHMEM_GPU_VENDOR
    RUN(wait_everywhere, 2, 32);
#else
    RUN(wait_everywhere, 4096, 256);
#endif
}

#if defined(OXSHMEM_GPU_VENDOR) || defined(__HIP__)
/* A word of the space stands for AMD's register. */
static __global__ void flush_by_fences(Job job) {
    uint32_t *flushes = (uint32_t *)job.words;
    job.ctx._flush = flushes;
    shmemg_ctx_fence(job.ctx);
    job.ctx._flush++;
    shmemg_ctx_pe_fence(job.ctx, job.me);
    job.ctx._flush++;
    shmemg_ctx_threadfence_system(job.ctx);
    EXPECT(flushes[0] == 1 && flushes[1] == 1 && flushes[2] == 1);
}

TEST(fences_flush_the_host_data_path) { RUN(flush_by_fences, 1, 1); }
#endif
