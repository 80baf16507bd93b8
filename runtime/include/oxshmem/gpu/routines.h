/*
 * The routines that kernels call. Each row gives shmemg<NAME> on the default context, and
 * shmemg_ctx<NAME>, which takes a context first.
 */
#ifndef OXSHMEM_GPU_ROUTINES_H
#define OXSHMEM_GPU_ROUTINES_H

#include "collectives.h"
#include "default_ctx.h"
#include "watch.h"

namespace oxshmem_gpu {
/* The program's own type for elements that compilers have no one name for. */
template <class T, int SIZE> struct Sized {
    static_assert(sizeof(T) == SIZE, "the buffer's elements are not of the routine's type");
    typedef T Type;
};
template <int SIZE> struct Sized<void, SIZE> {};
template <class T> using Half16 = typename Sized<T, 2>::Type;
} // namespace oxshmem_gpu

/*
 * The last argument is a call of a function in oxshmem_gpu, where the context is _ctx. Routines are
 * templates so that only those which a file calls are compiled. _T is any type of a row's size.
 */
#if defined(__NVCC__) && !defined(__CUDA_ARCH__) && !defined(__CUDACC_RTC__)
/* nvcc's pass for the host would spend most of its time on templates and bodies, and drop them. */
#define OXSHMEM_GPU_TEMPLATE
#define OXSHMEM_GPU_FORMS(result, NAME, without, with, ...)        \
    OXSHMEM_GPU_TEMPLATE __device__ result shmemg##NAME without;   \
    OXSHMEM_GPU_TEMPLATE __device__ result shmemg_ctx##NAME with;
#else
#define OXSHMEM_GPU_FORMS(result, NAME, without, with, ...)                  \
    template <class _T = void> OXSHMEM_DEVICE result shmemg##NAME without {  \
        const shmemg_ctx_t &_ctx = shmemg_default_ctx;                       \
        return (result)oxshmem_gpu::__VA_ARGS__;                             \
    }                                                                        \
    template <class _T = void> OXSHMEM_DEVICE result shmemg_ctx##NAME with { \
        return (result)oxshmem_gpu::__VA_ARGS__;                             \
    }
#endif
#define OXSHMEM_GPU_ROW(result, NAME, parameters, ...) \
    OXSHMEM_GPU_FORMS(result, NAME, parameters,        \
                      (const shmemg_ctx_t &_ctx, OXSHMEM_UNWRAP parameters), __VA_ARGS__)
#define OXSHMEM_GPU_BARE_ROW(result, NAME, ...) \
    OXSHMEM_GPU_FORMS(result, NAME, (), (const shmemg_ctx_t &_ctx), __VA_ARGS__)

/* X(suffix, group, ...) for a thread, a warp and a block. */
#define OXSHMEM_GPU_SCOPES(X, ...)                                     \
    X(, oxshmem_gpu::Group{oxshmem_gpu::BY_THREAD}, __VA_ARGS__)       \
    X(_htg, oxshmem_gpu::Group{oxshmem_gpu::BY_WARP}, __VA_ARGS__)     \
    X(_tg, oxshmem_gpu::Group{oxshmem_gpu::BY_BLOCK}, __VA_ARGS__)

/* The bytes of a call's elements, and the size of one that is any type of that size. */
#define OXSHMEM_GPU_LEN(SIZE) oxshmem_gpu::bytes_in(_nelems, SIZE)
#define OXSHMEM_GPU_SIZE(SIZE) (SIZE + 0 * sizeof(oxshmem_gpu::Sized<_T, SIZE>))

/* ---- Queries and ordering ---- */

OXSHMEM_GPU_BARE_ROW(int, _my_pe, checked(_ctx)._pe)
OXSHMEM_GPU_BARE_ROW(int, _n_pes, checked(_ctx)._n_pes)
OXSHMEM_GPU_ROW(void *, _ptr, (const void *_dest, int _pe), pointer_to(_ctx, _dest, _pe))

OXSHMEM_GPU_ROW(int, _team_my_pe, (shmem_team_t _team), rank_in(_ctx, _team))
OXSHMEM_GPU_ROW(int, _team_n_pes, (shmem_team_t _team), size_of(_ctx, _team))
OXSHMEM_GPU_ROW(int, _team_translate_pe, (shmem_team_t _src_team, int _src_pe, shmem_team_t _dest_team),
                translate(_ctx, _src_team, _src_pe, _dest_team))

OXSHMEM_GPU_ROW(void, _global_exit, (int _status), end_job(_ctx, _status))

OXSHMEM_GPU_BARE_ROW(void, _fence, fence(_ctx))
OXSHMEM_GPU_ROW(void, _pe_fence, (int _pe), fence_pe(_ctx, _pe))
OXSHMEM_GPU_BARE_ROW(void, _quiet, quiet(_ctx))
OXSHMEM_GPU_BARE_ROW(void, _threadfence_system, fence_system(_ctx))

#define OXSHMEM_GPU_BARRIERS(SCOPE, G, NAME, COMPLETES)                                      \
    OXSHMEM_GPU_BARE_ROW(void, NAME##_all##SCOPE,                                            \
                         barrier(_ctx, G, oxshmem_gpu::everyone(_ctx), COMPLETES))           \
    OXSHMEM_GPU_ROW(int, _team##NAME##SCOPE, (shmem_team_t _team),                           \
                    team_barrier(_ctx, G, _team, COMPLETES))
OXSHMEM_GPU_SCOPES(OXSHMEM_GPU_BARRIERS, _barrier, true)
OXSHMEM_GPU_SCOPES(OXSHMEM_GPU_BARRIERS, _sync, false)

/* ---- Put and get: blocking and not, with a signal, and strided ---- */

#define OXSHMEM_GPU_TRANSFER(G, TO, FROM, END, T, SIZE, WHEN)                                     \
    OXSHMEM_GPU_ROW(void, TO##END, (T *_dest, const T *_source, size_t _nelems, int _pe),         \
                    transfer(_ctx, G, oxshmem_gpu::PUT, _dest, _source, OXSHMEM_GPU_LEN(SIZE),    \
                             _pe, oxshmem_gpu::WHEN))                                             \
    OXSHMEM_GPU_ROW(void, FROM##END, (T *_dest, const T *_source, size_t _nelems, int _pe),       \
                    transfer(_ctx, G, oxshmem_gpu::GET, _dest, _source, OXSHMEM_GPU_LEN(SIZE),    \
                             _pe, oxshmem_gpu::WHEN))                                             \
    OXSHMEM_GPU_ROW(void, TO##_signal##END,                                                       \
                    (T *_dest, const T *_source, size_t _nelems, uint64_t *_sig_addr,             \
                     uint64_t _signal_value, int _sig_op, int _pe),                               \
                    put_signal(_ctx, G, _dest, _source, OXSHMEM_GPU_LEN(SIZE), _sig_addr,         \
                               _signal_value, _sig_op, _pe, oxshmem_gpu::WHEN))
#define OXSHMEM_GPU_CONTIGUOUS(SCOPE, G, N, BITS, T, SIZE)                                  \
    OXSHMEM_GPU_TRANSFER(G, N##_put##BITS, N##_get##BITS, SCOPE, T, SIZE, WHEN_COMPLETE)    \
    OXSHMEM_GPU_TRANSFER(G, N##_put##BITS, N##_get##BITS, _nbi##SCOPE, T, SIZE, AT_ONCE)

#define OXSHMEM_GPU_BLOCKS(G, ELEMENTS, BLOCKS, OP, T, SIZE)                                      \
    OXSHMEM_GPU_ROW(void, ELEMENTS,                                                               \
                    (T *_dest, const T *_source, ptrdiff_t _dst, ptrdiff_t _sst, size_t _nelems,  \
                     int _pe),                                                                    \
                    transfer_strided(_ctx, G, oxshmem_gpu::OP, _dest, _source,                    \
                                     oxshmem_gpu::shape_of(SIZE, 1, _nelems, _dst, _sst), _pe))   \
    OXSHMEM_GPU_ROW(void, BLOCKS,                                                                 \
                    (T *_dest, const T *_source, ptrdiff_t _dst, ptrdiff_t _sst, size_t _bsize,   \
                     size_t _nblocks, int _pe),                                                   \
                    transfer_strided(_ctx, G, oxshmem_gpu::OP, _dest, _source,                    \
                                     oxshmem_gpu::shape_of(SIZE, _bsize, _nblocks, _dst, _sst), _pe))
#define OXSHMEM_GPU_TRANSFERS(SCOPE, G, N, BITS, T, SIZE)                                     \
    OXSHMEM_GPU_CONTIGUOUS(SCOPE, G, N, BITS, T, SIZE)                                        \
    OXSHMEM_GPU_BLOCKS(G, N##_iput##BITS##SCOPE, N##_ibput##BITS##SCOPE, PUT, T, SIZE)        \
    OXSHMEM_GPU_BLOCKS(G, N##_iget##BITS##SCOPE, N##_ibget##BITS##SCOPE, GET, T, SIZE)

/* ---- Collectives ---- */

#define OXSHMEM_GPU_BUFFERS(T) shmem_team_t _team, T *_dest, const T *_source
#define OXSHMEM_GPU_MOVING(SCOPE, G, N, MEM, T, SIZE)                                             \
    OXSHMEM_GPU_ROW(int, N##_broadcast##MEM##SCOPE,                                               \
                    (OXSHMEM_GPU_BUFFERS(T), size_t _nelems, int _root),                          \
                    collective(_ctx, G, _team, OXSHMEM_GPU_BROADCAST, _dest, _source,             \
                               OXSHMEM_GPU_LEN(SIZE), _root))                                     \
    OXSHMEM_GPU_ROW(int, N##_fcollect##MEM##SCOPE, (OXSHMEM_GPU_BUFFERS(T), size_t _nelems),      \
                    collective(_ctx, G, _team, OXSHMEM_GPU_FCOLLECT, _dest, _source,              \
                               OXSHMEM_GPU_LEN(SIZE)))                                            \
    OXSHMEM_GPU_ROW(int, N##_collect##MEM##SCOPE, (OXSHMEM_GPU_BUFFERS(T), size_t _nelems),       \
                    collective(_ctx, G, _team, OXSHMEM_GPU_COLLECT, _dest, _source,               \
                               OXSHMEM_GPU_LEN(SIZE)))                                            \
    OXSHMEM_GPU_ROW(int, N##_alltoall##MEM##SCOPE, (OXSHMEM_GPU_BUFFERS(T), size_t _nelems),      \
                    collective(_ctx, G, _team, OXSHMEM_GPU_ALLTOALL, _dest, _source,              \
                               OXSHMEM_GPU_LEN(SIZE)))                                            \
    OXSHMEM_GPU_ROW(int, N##_alltoalls##MEM##SCOPE,                                               \
                    (OXSHMEM_GPU_BUFFERS(T), ptrdiff_t _dst, ptrdiff_t _sst, size_t _nelems),     \
                    exchange_strided(_ctx, G, _team, _dest, _source,                              \
                                     oxshmem_gpu::shape_of(SIZE, 1, _nelems, _dst, _sst)))

#define OXSHMEM_GPU_REDUCING(SCOPE, G, NAME, STEP, OPERATOR, T, SIZE, ELEMENT)          \
    OXSHMEM_GPU_ROW(int, NAME##SCOPE, (OXSHMEM_GPU_BUFFERS(T), size_t _nelems),         \
                    collective(_ctx, G, _team, STEP, _dest, _source, OXSHMEM_GPU_LEN(SIZE), 0, \
                               {ELEMENT, OPERATOR}))
#define OXSHMEM_GPU_IN_KERNELS(...) OXSHMEM_GPU_SCOPES(OXSHMEM_GPU_REDUCING, __VA_ARGS__)

/* ---- The rows of each type. V is T, where a value is not to decide what T is. ---- */

#define OXSHMEM_GPU_ELEMENTS(N, T, V, SIZE, ELEMENT)                                               \
    OXSHMEM_GPU_SCOPES(OXSHMEM_GPU_TRANSFERS, N, , T, SIZE)                                        \
    OXSHMEM_GPU_ROW(void, N##_p, (T *_dest, V _value, int _pe), put_value(_ctx, _dest, _value, _pe)) \
    OXSHMEM_GPU_ROW(V, N##_g, (const T *_source, int _pe), get_value(_ctx, _source, _pe))          \
    OXSHMEM_GPU_SCOPES(OXSHMEM_GPU_MOVING, N, , T, SIZE)                                           \
    OXSHMEM_GPU_ORDERED(OXSHMEM_GPU_IN_KERNELS, N, T, SIZE, ELEMENT)                               \
    OXSHMEM_GPU_ARITHMETIC(OXSHMEM_GPU_IN_KERNELS, N, T, SIZE, ELEMENT)

#define OXSHMEM_GPU_TYPED(A, N, T) OXSHMEM_GPU_ELEMENTS(N, T, T, sizeof(T), OXSHMEM_GPU_ELEMENT(T))
#define OXSHMEM_GPU_TYPED_LOGICAL(A, N, T) \
    OXSHMEM_GPU_LOGICAL(OXSHMEM_GPU_IN_KERNELS, N, T, sizeof(T), OXSHMEM_GPU_ELEMENT(T))
#define OXSHMEM_GPU_HALVES(A, N, SIZE, ELEMENT) \
    OXSHMEM_GPU_ELEMENTS(N, _T, oxshmem_gpu::Half16<_T>, OXSHMEM_GPU_SIZE(SIZE), ELEMENT)
#define OXSHMEM_GPU_COMPLEXES(A, N, SIZE, ELEMENT) \
    OXSHMEM_GPU_ARITHMETIC(OXSHMEM_GPU_IN_KERNELS, N, _T, OXSHMEM_GPU_SIZE(SIZE), ELEMENT)
#define OXSHMEM_GPU_SIZED(BITS) OXSHMEM_GPU_SCOPES(OXSHMEM_GPU_TRANSFERS, , BITS, void, BITS / 8)

OXSHMEM_GPU_RMA_TYPES(OXSHMEM_GPU_TYPED, )
OXSHMEM_LOGICAL_TYPES(OXSHMEM_GPU_TYPED_LOGICAL, )
OXSHMEM_GPU_SCOPES(OXSHMEM_GPU_CONTIGUOUS, , mem, void, 1)
OXSHMEM_GPU_SCOPES(OXSHMEM_GPU_MOVING, , mem, void, 1)
OXSHMEM_GPU_SIZED(8)
OXSHMEM_GPU_SIZED(16)
OXSHMEM_GPU_SIZED(32)
OXSHMEM_GPU_SIZED(64)
OXSHMEM_GPU_SIZED(128)

/* ---- Atomics ---- */

#define OXSHMEM_GPU_AMO(result, NAME, T, parameters, OP, AMO, operand, compare) \
    OXSHMEM_GPU_ROW(result, NAME, parameters,                                   \
                    atomic<T>(_ctx, oxshmem_gpu::OP, oxshmem_gpu::AMO, _dest,   \
                              operand, compare, _pe))
#define OXSHMEM_GPU_UPDATES(POSTED, FETCHING, T, AMO)                                    \
    OXSHMEM_GPU_AMO(void, POSTED, T, (T *_dest, T _value, int _pe), ATOMIC, AMO, _value, 0) \
    OXSHMEM_GPU_AMO(T, FETCHING, T, (T *_dest, T _value, int _pe), FETCHING_ATOMIC, AMO, _value, 0)

#define OXSHMEM_GPU_STANDARD(A, N, T)                                                           \
    OXSHMEM_GPU_UPDATES(N##_atomic_add, N##_atomic_fetch_add, T, ADD)                           \
    OXSHMEM_GPU_AMO(void, N##_atomic_inc, T, (T *_dest, int _pe), ATOMIC, ADD, 1, 0)            \
    OXSHMEM_GPU_AMO(T, N##_atomic_fetch_inc, T, (T *_dest, int _pe), FETCHING_ATOMIC, ADD, 1, 0) \
    OXSHMEM_GPU_AMO(T, N##_atomic_compare_swap, T, (T *_dest, T _cond, T _value, int _pe),      \
                    FETCHING_ATOMIC, COMPARE_SWAP, _value, _cond)
#define OXSHMEM_GPU_EXTENDED(A, N, T)                           \
    OXSHMEM_GPU_UPDATES(N##_atomic_set, N##_atomic_swap, T, SWAP) \
    OXSHMEM_GPU_AMO(T, N##_atomic_fetch, T, (const T *_dest, int _pe), FETCHING_ATOMIC, FETCH, 0, 0)
#define OXSHMEM_GPU_BITWISE(A, N, T)                                  \
    OXSHMEM_GPU_UPDATES(N##_atomic_and, N##_atomic_fetch_and, T, AND) \
    OXSHMEM_GPU_UPDATES(N##_atomic_or, N##_atomic_fetch_or, T, OR)    \
    OXSHMEM_GPU_UPDATES(N##_atomic_xor, N##_atomic_fetch_xor, T, XOR)

OXSHMEM_AMO_TYPES(OXSHMEM_GPU_STANDARD, )
OXSHMEM_EXTENDED_TYPES(OXSHMEM_GPU_EXTENDED, )
OXSHMEM_BITWISE_TYPES(OXSHMEM_GPU_BITWISE, )

/* ---- Signals, wait and test ---- */

OXSHMEM_GPU_ROW(void, _signal_set, (uint64_t *_sig_addr, uint64_t _signal, int _pe),
                send_signal(_ctx, _sig_addr, _signal, SHMEM_SIGNAL_SET, _pe))
OXSHMEM_GPU_ROW(void, _signal_add, (uint64_t *_sig_addr, uint64_t _signal, int _pe),
                send_signal(_ctx, _sig_addr, _signal, SHMEM_SIGNAL_ADD, _pe))
OXSHMEM_GPU_ROW(uint64_t, _signal_fetch, (const uint64_t *_sig_addr), watch(_ctx, _sig_addr))
OXSHMEM_GPU_ROW(uint64_t, _signal_wait_until, (uint64_t *_sig_addr, int _cmp, uint64_t _cmp_value),
                wait_until(_ctx, _sig_addr, _cmp, _cmp_value))

/* V is T, or for the _vector routines a pointer to one value for each word. */
#define OXSHMEM_GPU_SET(T, V) oxshmem_gpu::Set<T, V>{_ivars, _nelems, _status, _cmp, _cmp_value}
#define OXSHMEM_GPU_SETS(result, NAME, VECTOR, T, V, WAITS)                                       \
    OXSHMEM_GPU_ROW(result, NAME##_all##VECTOR,                                                   \
                    (T *_ivars, size_t _nelems, const int *_status, int _cmp, V _cmp_value),      \
                    watch_all(_ctx, OXSHMEM_GPU_SET(T, V), WAITS))                                \
    OXSHMEM_GPU_ROW(size_t, NAME##_any##VECTOR,                                                   \
                    (T *_ivars, size_t _nelems, const int *_status, int _cmp, V _cmp_value),      \
                    watch_any(_ctx, OXSHMEM_GPU_SET(T, V), WAITS))                                \
    OXSHMEM_GPU_ROW(size_t, NAME##_some##VECTOR,                                                  \
                    (T *_ivars, size_t _nelems, size_t *_indices, const int *_status, int _cmp,   \
                     V _cmp_value),                                                               \
                    watch_some(_ctx, OXSHMEM_GPU_SET(T, V), _indices, _nelems, WAITS))

#define OXSHMEM_GPU_WAITS(A, N, T)                                            \
    OXSHMEM_GPU_ROW(void, N##_wait_until, (T *_ivar, int _cmp, T _cmp_value), \
                    wait_until(_ctx, _ivar, _cmp, _cmp_value))                \
    OXSHMEM_GPU_ROW(int, N##_test, (T *_ivar, int _cmp, T _cmp_value),        \
                    test(_ctx, _ivar, _cmp, _cmp_value))                      \
    OXSHMEM_GPU_SETS(void, N##_wait_until, , T, T, true)                      \
    OXSHMEM_GPU_SETS(void, N##_wait_until, _vector, T, const T *, true)       \
    OXSHMEM_GPU_SETS(int, N##_test, , T, T, false)                            \
    OXSHMEM_GPU_SETS(int, N##_test, _vector, T, const T *, false)
OXSHMEM_P2P_TYPES(OXSHMEM_GPU_WAITS, )

/* ---- The rows that are templates in every pass ---- */

#undef OXSHMEM_GPU_TEMPLATE
#define OXSHMEM_GPU_TEMPLATE template <class _T>
OXSHMEM_GPU_HALF_TYPES(OXSHMEM_GPU_HALVES, )
OXSHMEM_GPU_COMPLEX_TYPES(OXSHMEM_GPU_COMPLEXES, )

#endif
