/* What a collective or a stream-ordered call is to do, as the headers tell the library. */
#ifndef OXSHMEM_GPU_TASK_H
#define OXSHMEM_GPU_TASK_H

#include "handle.h"

/* The collectives that move data have the numbers of the scoll framework's operations. */
enum oxshmem_gpu_step {
    OXSHMEM_GPU_BROADCAST,
    OXSHMEM_GPU_FCOLLECT,
    OXSHMEM_GPU_COLLECT,
    OXSHMEM_GPU_ALLTOALL,
    OXSHMEM_GPU_REDUCE = 5,
    OXSHMEM_GPU_REDUCE_SCATTER,
    OXSHMEM_GPU_INSCAN,
    OXSHMEM_GPU_EXSCAN,
    OXSHMEM_GPU_SYNC = 32,
    OXSHMEM_GPU_BARRIER,
    OXSHMEM_GPU_SYNC_ALL,
    OXSHMEM_GPU_BARRIER_ALL,
    OXSHMEM_GPU_QUIET,
    OXSHMEM_GPU_PUT,
    OXSHMEM_GPU_GET,
    OXSHMEM_GPU_PUT_SIGNAL,
    OXSHMEM_GPU_WAIT,
    OXSHMEM_GPU_PUT_VALUE,
    OXSHMEM_GPU_STRIDED_PUT,
    OXSHMEM_GPU_STRIDED_GET,
    /* Its words are at `_signal`, their statuses at `_dest`, and any vector of values at `_source`. */
    OXSHMEM_GPU_WAIT_ALL
};

/* These two are numbered as in that framework too. The integers of a kind go up by width. */
enum oxshmem_gpu_element {
    OXSHMEM_GPU_SIGNED = 1,
    OXSHMEM_GPU_UNSIGNED = 5,
    OXSHMEM_GPU_HALF = 9,
    OXSHMEM_GPU_BFLOAT16,
    OXSHMEM_GPU_FLOAT,
    OXSHMEM_GPU_DOUBLE,
    OXSHMEM_GPU_COMPLEXF = 14,
    OXSHMEM_GPU_COMPLEXD
};
enum oxshmem_gpu_operator {
    OXSHMEM_GPU_AND = 1,
    OXSHMEM_GPU_OR,
    OXSHMEM_GPU_XOR,
    OXSHMEM_GPU_MAX,
    OXSHMEM_GPU_MIN,
    OXSHMEM_GPU_SUM,
    OXSHMEM_GPU_PROD
};

/* Of one of C's own types. */
#define OXSHMEM_GPU_ELEMENT(T)                                                               \
    ((T)0.5 > (T)0 ? OXSHMEM_GPU_FLOAT + (sizeof(T) == 8)                                    \
                   : ((T)-1 < (T)1 ? OXSHMEM_GPU_SIGNED : OXSHMEM_GPU_UNSIGNED) +            \
                         (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4))

/* The standard's RMA types but long double, which devices lack. */
#define OXSHMEM_GPU_RMA_TYPES(X, A)                                  \
    OXSHMEM_P2P_TYPES(X, A) OXSHMEM_CHARS(X, A) OXSHMEM_FLOATS(X, A) \
    OXSHMEM_INT8_16(X, A) OXSHMEM_UINT8_16(X, A)

/* Compilers differ in their names for these types. A row has the size and the element instead. */
#define OXSHMEM_GPU_HALF_TYPES(X, A) \
    X(A, _half, 2, OXSHMEM_GPU_HALF) X(A, _bfloat16, 2, OXSHMEM_GPU_BFLOAT16)
#define OXSHMEM_GPU_COMPLEX_TYPES(X, A) \
    X(A, _complexf, 8, OXSHMEM_GPU_COMPLEXF) X(A, _complexd, 16, OXSHMEM_GPU_COMPLEXD)

/* The reductions of each kind: D(name, step, operator, ...). */
#define OXSHMEM_GPU_REDUCTION(D, NAME, OPERATOR, ...)                            \
    D(NAME##_reduce, OXSHMEM_GPU_REDUCE, OXSHMEM_GPU##OPERATOR, __VA_ARGS__)     \
    D(NAME##_reduce_scatter, OXSHMEM_GPU_REDUCE_SCATTER, OXSHMEM_GPU##OPERATOR, __VA_ARGS__)
#define OXSHMEM_GPU_LOGICAL(D, N, ...)                   \
    OXSHMEM_GPU_REDUCTION(D, N##_and, _AND, __VA_ARGS__) \
    OXSHMEM_GPU_REDUCTION(D, N##_or, _OR, __VA_ARGS__)   \
    OXSHMEM_GPU_REDUCTION(D, N##_xor, _XOR, __VA_ARGS__)
#define OXSHMEM_GPU_ORDERED(D, N, ...)                   \
    OXSHMEM_GPU_REDUCTION(D, N##_max, _MAX, __VA_ARGS__) \
    OXSHMEM_GPU_REDUCTION(D, N##_min, _MIN, __VA_ARGS__)
#define OXSHMEM_GPU_ARITHMETIC(D, N, ...)                                \
    OXSHMEM_GPU_REDUCTION(D, N##_sum, _SUM, __VA_ARGS__)                 \
    OXSHMEM_GPU_REDUCTION(D, N##_prod, _PROD, __VA_ARGS__)               \
    D(N##_sum_inscan, OXSHMEM_GPU_INSCAN, OXSHMEM_GPU_SUM, __VA_ARGS__)  \
    D(N##_sum_exscan, OXSHMEM_GPU_EXSCAN, OXSHMEM_GPU_SUM, __VA_ARGS__)

#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) || defined(HIP_API_PER_THREAD_DEFAULT_STREAM)
/* Both vendors' handle of the thread's own stream. */
#define OXSHMEM_GPU_STREAM(stream) ((stream) ? (void *)(stream) : OXSHMEM_HANDLE(void *, 2))
#else
#define OXSHMEM_GPU_STREAM(stream) (stream)
#endif

/* A step leaves the fields that it does not use at zero. */
struct oxshmem_gpu_task {
    uint32_t _step, _element, _operator;
    /* The target or the root. */
    int _pe;
    shmem_team_t _team;
    void *_dest;
    const void *_source;
    /* So many elements of so many bytes. Strides are in elements. */
    uint64_t _count, _size;
    int64_t _dest_stride, _source_stride;
    /* A signal, its value, and its SHMEM_SIGNAL_* or SHMEM_CMP_*. */
    uint64_t *_signal, _value;
    int64_t _how;
};

/* For a host function that starts a task. Check mode and the trace then name its caller's line. */
#define OXSHMEM_GPU_WRAPPER static inline __attribute__((__always_inline__))

#endif
