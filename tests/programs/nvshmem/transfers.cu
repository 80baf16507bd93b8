/* Puts and gets, with and without signals. */
#include "harness.h"

enum { COUNT = 1001 };

#define CONTIGUOUS(X)                                                                       \
    X(char, char_put, 1, left) X(short, short_get, 1, right) X(double, double_put_nbi, 1, left) \
    X(long, long_get_nbi, 1, right) X(char, putmem, 1, left) X(char, getmem_nbi, 1, right)  \
    X(short, put16, 1, left) X(int, get32, 1, right) X(long, put128_nbi, 2, left)
#define SIGNALLED(X)                                                                        \
    X(float, float_put_signal, 1, SET) X(char, putmem_signal_nbi, 1, ADD) X(long, put128_signal_nbi, 2, SET)
#define STRIDED(X) X(int, int_iput, left) X(char, iget8, right) X(double, double_iget, right)

#define CONTIGUOUS_ROW(T, NAME, ...) ROW(T, NAME, in, out, COUNT, job.right)
#define SIGNAL(OP) in, out, COUNT, job.words, 5, NVSHMEM_SIGNAL_##OP, job.right
#ifdef NVSHMEM_ON_OXSHMEM
#define SIGNALLED_ROW(T, NAME, EACH, OP) ROW(T, NAME, SIGNAL(OP))
#else
/* NVSHMEM has no host form. */
#define SIGNALLED_ROW(T, NAME, EACH, OP) ROW_WITH(nvshmemx_##NAME##_on_stream(SIGNAL(OP), stream), T, NAME, SIGNAL(OP))
#endif
#define STRIDED_ROW(T, NAME, ...) ROW(T, NAME, in, out, 2, 3, COUNT, job.right)
CONTIGUOUS(CONTIGUOUS_ROW)
SIGNALLED(SIGNALLED_ROW)
STRIDED(STRIDED_ROW)

#define VALUES(X) X(char, char) X(ushort, unsigned short) X(float, float) X(size, size_t) X(double, double)
#define PASS_ON(N, T) nvshmem_##N##_p((T *)job.in, nvshmem_##N##_g((T *)job.out + 1, job.left), job.right)
#define VALUE_KERNEL(N, T) __global__ void pass_on_##N(Job job) { PASS_ON(N, T); }
VALUES(VALUE_KERNEL)

__device__ int not_symmetric[2];
__global__ void reach_own_memory(Job job) {
    nvshmem_int_p(not_symmetric, 7, job.me);
    nvshmem_quiet();
    nvshmem_int_put(not_symmetric + 1, not_symmetric, 1, job.me);
    nvshmem_quiet();
    EXPECT(nvshmem_int_g(not_symmetric + 1, job.me) == 7);
}

/* The signal's receiver reads the data with no barrier between. */
__global__ void relay(Job job, int rounds) {
    int *in = (int *)job.in, *out = (int *)job.out;
    for (int round = 1; round <= rounds; round++) {
        out[round * blockDim.x + threadIdx.x] = round + job.me;
        __syncthreads();
        nvshmemx_int_put_nbi_block(in + round * blockDim.x, out + round * blockDim.x, blockDim.x, job.right);
        __syncthreads();
        if (threadIdx.x == 0) {
            nvshmem_fence();
            nvshmemx_signal_op(job.words, 1, NVSHMEM_SIGNAL_ADD, job.right);
        }
        EXPECT(nvshmem_signal_wait_until(job.words, NVSHMEM_CMP_GE, round) >= (uint64_t)round);
        EXPECT(in[round * blockDim.x + threadIdx.x] == round + job.left);
    }
    nvshmem_quiet();
}

void test_transfers() {
#define TRY_CONTIGUOUS(T, NAME, EACH, from) \
    in_every_form<NAME##_row>([] { return holds<T>(COUNT * EACH, [](size_t at) { return value_of(job.from, at); }); });
#define TRY_SIGNALLED(T, NAME, EACH, OP)                                                        \
    in_every_form<NAME##_row>([] {                                                              \
        return nvshmem_uint64_g(job.words, job.me) == 5 &&                                      \
               holds<T>(COUNT * EACH, [](size_t at) { return value_of(job.left, at); });        \
    });
#define TRY_STRIDED(T, NAME, from)  \
    in_every_form<NAME##_row>([] {  \
        return holds<T>(2 * COUNT, [](size_t at) { return at % 2 ? 0 : value_of(job.from, at / 2 * 3); }); \
    });
#define TRY_VALUE(N, T)                                                                         \
    for (Form form : {HOST, STREAM, THREAD}) {                                                  \
        fill<T>();                                                                              \
        if (form == HOST)                                                                       \
            PASS_ON(N, T);                                                                      \
        else if (form == STREAM)                                                                \
            nvshmemx_##N##_p_on_stream((T *)job.in, nvshmemx_##N##_g_on_stream((T *)job.out + 1, job.left, stream), job.right, stream); \
        else                                                                                    \
            LAUNCH(pass_on_##N, 1, job);                                                        \
        settle();                                                                               \
        check(holds<T>(1, [](size_t) { return value_of((job.left + job.npes - 1) % job.npes, 1); }), #N "_p", form); \
    }
    CONTIGUOUS(TRY_CONTIGUOUS)
    SIGNALLED(TRY_SIGNALLED)
    STRIDED(TRY_STRIDED)
    VALUES(TRY_VALUE)

    fill<int>();
    LAUNCH(reach_own_memory, 1, job);
    LAUNCH(relay, 2 * LANES, job, 20);
    settle();
}
