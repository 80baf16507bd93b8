/* NVSHMEM's routines that move data or wait: from the host, on a stream, and by a thread, a warp or a block. */
#ifndef OXSHMEM_NV_ROUTINES_H
#define OXSHMEM_NV_ROUTINES_H

#include "../oxshmem/gpu/hide_macros.h"
#include "setup.h"

/* ---- The host's calls, from the fields of their tasks ---- */

#define OXSHMEM_NV_TASK(...) const struct oxshmem_gpu_task _task = {__VA_ARGS__}
#define OXSHMEM_NV_NOW(task) OXSHMEM_NV_TASK task; oxshmem_nv_run(__func__, &_task)
#define OXSHMEM_NV_LATER(task) OXSHMEM_NV_TASK task; oxshmem_nv_enqueue(__func__, &_task, OXSHMEM_GPU_STREAM(_stream))
#define OXSHMEM_NV_BITS(name, value) uint64_t name = 0; memcpy(&name, (const void *)&value, sizeof value)
#define OXSHMEM_NV_RESULT(T, task)                                  \
    OXSHMEM_NV_TASK task;                                           \
    uint64_t _bits = oxshmem_nv_run(__func__, &_task);              \
    T _result;                                                      \
    memcpy((void *)&_result, &_bits, sizeof _result);               \
    return _result

#define OXSHMEM_NV_POINT(STEP, dest, source, count, size, dst, sst, signal, value, how) \
    (STEP, 0, 0, _pe, SHMEM_TEAM_INVALID, (void *)dest, source, count, size, dst, sst, signal, value, how)
#define OXSHMEM_NV_WORD(STEP, AMO, T, value, compare) \
    (STEP, 0, AMO, _pe, SHMEM_TEAM_INVALID, (void *)_dest, NULL, 1, sizeof(T), 0, 0, NULL, value, (int64_t)compare)
#define OXSHMEM_NV_TOGETHER(STEP, ELEMENT, OPERATOR, root, team, dest, source, count, size, dst, sst) \
    (STEP, ELEMENT, OPERATOR, root, (shmem_team_t)(intptr_t)team, dest, source, count, size, dst, sst, NULL, 0, 0)
#define OXSHMEM_NV_MEETING(STEP, team) OXSHMEM_NV_TOGETHER(STEP, 0, 0, 0, team, NULL, NULL, 0, 1, 0, 0)

/* ---- A row's forms. `call` is of oxshmem_gpu, where the group is _by. ---- */

#define OXSHMEM_NV_BY(SCOPE, RETURN, call) \
    const oxshmem_gpu::Group _by = {oxshmem_gpu::SCOPE}; RETURN oxshmem_gpu::OXSHMEM_NV_OPEN call
#define OXSHMEM_NV_IN_GROUPS(result, RETURN, NAME, parameters, call)                                  \
    OXSHMEM_NV_DEVICE(result, nvshmemx##NAME##_warp, parameters, (OXSHMEM_NV_BY(BY_WARP, RETURN, call))) \
    OXSHMEM_NV_DEVICE(result, nvshmemx##NAME##_block, parameters, (OXSHMEM_NV_BY(BY_BLOCK, RETURN, call)))
#define OXSHMEM_NV_WITH_STREAM(...) (__VA_ARGS__, oxshmem_nv_stream_t _stream)

/* `now` and `later` are its tasks for the host and for a stream. */
#define OXSHMEM_NV_TRANSFER(NAME, parameters, now, later, call)                                       \
    OXSHMEM_NV_BOTH(void, nvshmem##NAME, parameters, (OXSHMEM_NV_NOW(now)), (OXSHMEM_NV_BY(BY_THREAD, , call))) \
    OXSHMEM_NV_HOST(void, nvshmemx##NAME##_on_stream, OXSHMEM_NV_WITH_STREAM parameters, (OXSHMEM_NV_LATER(later))) \
    OXSHMEM_NV_IN_GROUPS(void, , NAME, parameters, call)
#define OXSHMEM_NV_COLLECTIVE(NAME, parameters, task, call)                                           \
    OXSHMEM_NV_BOTH(int, nvshmem##NAME, parameters, (OXSHMEM_NV_NOW(task); return 0),                 \
                    (OXSHMEM_NV_BY(BY_THREAD, return, call)))                                         \
    OXSHMEM_NV_HOST(int, nvshmemx##NAME##_on_stream, OXSHMEM_NV_WITH_STREAM parameters, (OXSHMEM_NV_LATER(task); return 0)) \
    OXSHMEM_NV_IN_GROUPS(int, return, NAME, parameters, call)

/* ---- Ordering, barriers and signals ---- */

OXSHMEM_NV_BOTH(void, nvshmem_fence, (void), (OXSHMEM_NV_NOW(OXSHMEM_NV_MEETING(OXSHMEM_NV_FENCE, 0))), (oxshmem_gpu::fence(OXSHMEM_NV_CTX)))
OXSHMEM_NV_BOTH(void, nvshmem_quiet, (void), (OXSHMEM_NV_NOW(OXSHMEM_NV_MEETING(OXSHMEM_GPU_QUIET, 0))), (oxshmem_gpu::quiet(OXSHMEM_NV_CTX)))
OXSHMEM_NV_HOST(void, nvshmemx_quiet_on_stream, (oxshmem_nv_stream_t _stream), (OXSHMEM_NV_LATER(OXSHMEM_NV_MEETING(OXSHMEM_GPU_QUIET, 0))))

#define OXSHMEM_NV_BARRIERS(ALL, OF_TEAM, STEP, COMPLETES)                                                 \
    OXSHMEM_NV_BOTH(void, nvshmem##ALL, (void), (OXSHMEM_NV_NOW(OXSHMEM_NV_MEETING(STEP##_ALL, 0))),       \
                    (OXSHMEM_NV_BY(BY_THREAD, , OXSHMEM_NV_ALL_MEET(COMPLETES))))                          \
    OXSHMEM_NV_HOST(void, nvshmemx##ALL##_on_stream, (oxshmem_nv_stream_t _stream),                        \
                    (OXSHMEM_NV_LATER(OXSHMEM_NV_MEETING(STEP##_ALL, 0))))                                 \
    OXSHMEM_NV_IN_GROUPS(void, , ALL, (void), OXSHMEM_NV_ALL_MEET(COMPLETES))                              \
    OXSHMEM_NV_COLLECTIVE(OF_TEAM, (nvshmem_team_t _team), OXSHMEM_NV_MEETING(STEP, _team),                \
                          (team_barrier(OXSHMEM_NV_CTX, _by, OXSHMEM_NV_TEAM(_team), COMPLETES)))
#define OXSHMEM_NV_ALL_MEET(COMPLETES) (barrier(OXSHMEM_NV_CTX, _by, oxshmem_gpu::everyone(OXSHMEM_NV_CTX), COMPLETES))
OXSHMEM_NV_BARRIERS(_barrier_all, _barrier, OXSHMEM_GPU_BARRIER, true)
OXSHMEM_NV_BARRIERS(_sync_all, _team_sync, OXSHMEM_GPU_SYNC, false)
#define nvshmem_sync nvshmem_team_sync

#define OXSHMEM_NV_SIGNALLING(dest, source, count, size) \
    OXSHMEM_NV_POINT(OXSHMEM_GPU_PUT_SIGNAL, dest, source, count, size, 0, 0, _signal, _value, OXSHMEM_NV_SIGNAL(_op))
OXSHMEM_NV_BOTH(void, nvshmemx_signal_op, (uint64_t *_signal, uint64_t _value, int _op, int _pe),
                (OXSHMEM_NV_NOW(OXSHMEM_NV_SIGNALLING(NULL, NULL, 0, 1))),
                (oxshmem_gpu::send_signal(OXSHMEM_NV_CTX, _signal, _value, OXSHMEM_NV_SIGNAL(_op), _pe)))
OXSHMEM_NV_HOST(void, nvshmemx_signal_op_on_stream, (uint64_t *_signal, uint64_t _value, int _op, int _pe, oxshmem_nv_stream_t _stream),
                (OXSHMEM_NV_LATER(OXSHMEM_NV_SIGNALLING(NULL, NULL, 0, 1))))
OXSHMEM_NV_BOTH(uint64_t, nvshmem_signal_fetch, (uint64_t *_dest),
                (int _pe = nvshmem_my_pe(); OXSHMEM_NV_RESULT(uint64_t, OXSHMEM_NV_WORD(OXSHMEM_NV_FETCH, 0, uint64_t, 0, 0))),
                (return oxshmem_gpu::watch(OXSHMEM_NV_CTX, _dest)))
OXSHMEM_NV_DEVICE(uint64_t, nvshmem_signal_wait_until, (uint64_t *_signal, int _cmp, uint64_t _value),
                  (return oxshmem_gpu::wait_until(OXSHMEM_NV_CTX, _signal, OXSHMEM_NV_CMP(_cmp), _value)))
OXSHMEM_NV_HOST(void, nvshmemx_signal_wait_until_on_stream, (uint64_t *_signal, int _cmp, uint64_t _value, oxshmem_nv_stream_t _stream),
                (int _pe = 0; OXSHMEM_NV_LATER(OXSHMEM_NV_POINT(OXSHMEM_GPU_WAIT, NULL, NULL, 0, 1, 0, 0, _signal, _value, OXSHMEM_NV_CMP(_cmp)))))

/* ---- Put and get ---- */

/* Those before here are few, and programs take their addresses. */
#undef OXSHMEM_NV_TEMPLATE
#define OXSHMEM_NV_TEMPLATE template <class = void>

/* Programs run their kernels on one GPU too, with memory from cudaMalloc. */
#define OXSHMEM_NV_IS_OWN ((uint32_t)_pe == OXSHMEM_NV_CTX._pe)
#define OXSHMEM_NV_LEN(SIZE) oxshmem_gpu::bytes_in(_nelems, SIZE)
#define OXSHMEM_NV_COPY(NAME, NOW, OP, T, SIZE, WHEN)                                              \
    OXSHMEM_NV_TRANSFER(NAME, (T *_dest, const T *_source, size_t _nelems, int _pe),               \
                        OXSHMEM_NV_POINT(NOW, _dest, _source, _nelems, SIZE, 0, 0, NULL, 0, 0),    \
                        OXSHMEM_NV_POINT(OXSHMEM_GPU_##OP, _dest, _source, _nelems, SIZE, 0, 0, NULL, 0, 0), \
                        (transfer(OXSHMEM_NV_CTX, _by, oxshmem_gpu::OP, _dest, _source, OXSHMEM_NV_LEN(SIZE), _pe, \
                                  oxshmem_gpu::WHEN, OXSHMEM_NV_IS_OWN)))
#define OXSHMEM_NV_SIGNALLED(NAME, T, SIZE, WHEN)                                                  \
    OXSHMEM_NV_TRANSFER(NAME, (T *_dest, const T *_source, size_t _nelems, uint64_t *_signal, uint64_t _value, int _op, int _pe), \
                        OXSHMEM_NV_SIGNALLING(_dest, _source, _nelems, SIZE), OXSHMEM_NV_SIGNALLING(_dest, _source, _nelems, SIZE), \
                        (put_signal(OXSHMEM_NV_CTX, _by, _dest, _source, OXSHMEM_NV_LEN(SIZE), _signal, _value, \
                                    OXSHMEM_NV_SIGNAL(_op), _pe, oxshmem_gpu::WHEN)))
#define OXSHMEM_NV_CONTIGUOUS(N, BITS, T, SIZE)                                          \
    OXSHMEM_NV_COPY(N##_put##BITS, OXSHMEM_GPU_PUT, PUT, T, SIZE, WHEN_COMPLETE)         \
    OXSHMEM_NV_COPY(N##_get##BITS, OXSHMEM_GPU_GET, GET, T, SIZE, WHEN_COMPLETE)         \
    OXSHMEM_NV_COPY(N##_put##BITS##_nbi, OXSHMEM_NV_PUT_NBI, PUT, T, SIZE, AT_ONCE)      \
    OXSHMEM_NV_COPY(N##_get##BITS##_nbi, OXSHMEM_NV_GET_NBI, GET, T, SIZE, AT_ONCE)      \
    OXSHMEM_NV_SIGNALLED(N##_put##BITS##_signal, T, SIZE, WHEN_COMPLETE)                 \
    OXSHMEM_NV_SIGNALLED(N##_put##BITS##_signal_nbi, T, SIZE, AT_ONCE)

#define OXSHMEM_NV_COLUMN(OP, SIZE) OXSHMEM_NV_POINT(OXSHMEM_GPU_STRIDED_##OP, _dest, _source, _nelems, SIZE, _dst, _sst, NULL, 0, 0)
#define OXSHMEM_NV_STRIDED(NAME, OP, T, SIZE)                                                               \
    OXSHMEM_NV_TRANSFER(NAME, (T *_dest, const T *_source, ptrdiff_t _dst, ptrdiff_t _sst, size_t _nelems, int _pe), \
                        OXSHMEM_NV_COLUMN(OP, SIZE), OXSHMEM_NV_COLUMN(OP, SIZE),                           \
                        (transfer_strided(OXSHMEM_NV_CTX, _by, oxshmem_gpu::OP, _dest, _source,             \
                                          oxshmem_gpu::shape_of(SIZE, 1, _nelems, _dst, _sst), _pe)))
#define OXSHMEM_NV_TRANSFERS(N, BITS, T, SIZE) \
    OXSHMEM_NV_CONTIGUOUS(N, BITS, T, SIZE) OXSHMEM_NV_STRIDED(N##_iput##BITS, PUT, T, SIZE) OXSHMEM_NV_STRIDED(N##_iget##BITS, GET, T, SIZE)

#ifdef OXSHMEM_NV_API
#define OXSHMEM_NV_FINISH(stream) (void)OXSHMEM_NV_API(StreamSynchronize)(stream)
#else
#define OXSHMEM_NV_FINISH(stream) (void)stream
#endif
#define OXSHMEM_NV_VALUES(N, T)                                                                                  \
    OXSHMEM_NV_BOTH(void, nvshmem##N##_p, (T *_dest, T _value, int _pe),                                         \
                    (OXSHMEM_NV_BITS(_word, _value); OXSHMEM_NV_NOW(OXSHMEM_NV_WORD(OXSHMEM_GPU_PUT_VALUE, 0, T, _word, 0))), \
                    (oxshmem_gpu::put_value(OXSHMEM_NV_CTX, _dest, _value, _pe, OXSHMEM_NV_IS_OWN)))             \
    OXSHMEM_NV_HOST(void, nvshmemx##N##_p_on_stream, (T *_dest, T _value, int _pe, oxshmem_nv_stream_t _stream), \
                    (OXSHMEM_NV_BITS(_word, _value); OXSHMEM_NV_LATER(OXSHMEM_NV_WORD(OXSHMEM_GPU_PUT_VALUE, 0, T, _word, 0)))) \
    OXSHMEM_NV_BOTH(T, nvshmem##N##_g, (const T *_dest, int _pe),                                                \
                    (OXSHMEM_NV_RESULT(T, OXSHMEM_NV_WORD(OXSHMEM_NV_GET_VALUE, 0, T, 0, 0))),                   \
                    (return oxshmem_gpu::get_value(OXSHMEM_NV_CTX, _dest, _pe, OXSHMEM_NV_IS_OWN)))              \
    OXSHMEM_NV_HOST(T, nvshmemx##N##_g_on_stream, (const T *_dest, int _pe, oxshmem_nv_stream_t _stream),        \
                    (OXSHMEM_NV_FINISH(_stream); OXSHMEM_NV_RESULT(T, OXSHMEM_NV_WORD(OXSHMEM_NV_GET_VALUE, 0, T, 0, 0))))

/* ---- Collectives ---- */

#define OXSHMEM_NV_DENSE(NAME, T, SIZE, STEP, ELEMENT, OPERATOR, root, ...)                                  \
    OXSHMEM_NV_COLLECTIVE(NAME, (nvshmem_team_t _team, T *_dest, const T *_source, __VA_ARGS__),             \
                          OXSHMEM_NV_TOGETHER(STEP, ELEMENT, OPERATOR, root, _team, _dest, _source, _nelems, SIZE, 1, 1), \
                          (collective(OXSHMEM_NV_CTX, _by, OXSHMEM_NV_TEAM(_team), STEP, _dest, _source,     \
                                      OXSHMEM_NV_LEN(SIZE), root, {ELEMENT, OPERATOR})))
#define OXSHMEM_NV_MOVING(N, MEM, T, SIZE)                                                                  \
    OXSHMEM_NV_DENSE(N##_broadcast##MEM, T, SIZE, OXSHMEM_GPU_BROADCAST, 0, 0, _root, size_t _nelems, int _root) \
    OXSHMEM_NV_DENSE(N##_fcollect##MEM, T, SIZE, OXSHMEM_GPU_FCOLLECT, 0, 0, 0, size_t _nelems)             \
    OXSHMEM_NV_DENSE(N##_alltoall##MEM, T, SIZE, OXSHMEM_GPU_ALLTOALL, 0, 0, 0, size_t _nelems)
#define OXSHMEM_NV_REDUCING(NAME, OPERATOR, T, ELEMENT)                                                        \
    OXSHMEM_NV_DENSE(NAME##_reduce, T, sizeof(T), OXSHMEM_GPU_REDUCE, ELEMENT, OPERATOR, 0, size_t _nelems)    \
    OXSHMEM_NV_DENSE(NAME##_reducescatter, T, sizeof(T), OXSHMEM_GPU_REDUCE_SCATTER, ELEMENT, OPERATOR, 0, size_t _nelems)

#define OXSHMEM_NV_ELEMENTS(A, N, T, ELEMENT)                                                                \
    OXSHMEM_NV_TRANSFERS(N, , T, sizeof(T))                                                                  \
    OXSHMEM_NV_VALUES(N, T)                                                                                  \
    OXSHMEM_NV_MOVING(N, , T, sizeof(T))                                                                     \
    OXSHMEM_NV_BOTH(int, nvshmem##N##_alltoalls,                                                             \
                    (nvshmem_team_t _team, T *_dest, const T *_source, ptrdiff_t _dst, ptrdiff_t _sst, size_t _nelems), \
                    (OXSHMEM_NV_NOW(OXSHMEM_NV_TOGETHER(OXSHMEM_GPU_ALLTOALL, 0, 0, 0, _team, _dest, _source, _nelems, sizeof(T), _dst, _sst)); return 0), \
                    (OXSHMEM_NV_BY(BY_THREAD, return, (exchange_strided(OXSHMEM_NV_CTX, _by, OXSHMEM_NV_TEAM(_team), _dest, _source, \
                                                                        oxshmem_gpu::shape_of(sizeof(T), 1, _nelems, _dst, _sst)))))) \
    OXSHMEM_NV_REDUCING(N##_sum, OXSHMEM_GPU_SUM, T, ELEMENT)                                                \
    OXSHMEM_NV_REDUCING(N##_prod, OXSHMEM_GPU_PROD, T, ELEMENT)                                              \
    OXSHMEM_NV_REDUCING(N##_max, OXSHMEM_GPU_MAX, T, ELEMENT)                                                \
    OXSHMEM_NV_REDUCING(N##_min, OXSHMEM_GPU_MIN, T, ELEMENT)
/* A constant of its own keeps each of a type's rows short. */
#define OXSHMEM_NV_TYPED(A, N, T) enum { oxshmem_nv##N = OXSHMEM_GPU_ELEMENT(T) }; OXSHMEM_NV_ELEMENTS(A, N, T, oxshmem_nv##N)
#define OXSHMEM_NV_LOGICAL(A, N, T)                                   \
    OXSHMEM_NV_REDUCING(N##_and, OXSHMEM_GPU_AND, T, oxshmem_nv##N)   \
    OXSHMEM_NV_REDUCING(N##_or, OXSHMEM_GPU_OR, T, oxshmem_nv##N)     \
    OXSHMEM_NV_REDUCING(N##_xor, OXSHMEM_GPU_XOR, T, oxshmem_nv##N)

OXSHMEM_GPU_RMA_TYPES(OXSHMEM_NV_TYPED, )
OXSHMEM_NV_HALVES(OXSHMEM_NV_ELEMENTS, )
OXSHMEM_LOGICAL_TYPES(OXSHMEM_NV_LOGICAL, )
OXSHMEM_NV_CONTIGUOUS(, mem, void, 1)
OXSHMEM_NV_MOVING(, mem, void, 1)
OXSHMEM_NV_TRANSFERS(, 8, void, 1)
OXSHMEM_NV_TRANSFERS(, 16, void, 2)
OXSHMEM_NV_TRANSFERS(, 32, void, 4)
OXSHMEM_NV_TRANSFERS(, 64, void, 8)
OXSHMEM_NV_TRANSFERS(, 128, void, 16)

#if defined(OXSHMEM_NV_HAS_KERNELS) && !defined(OXSHMEM_GPU_VENDOR)
/* The pair with the greatest x, and of those the least y. */
OXSHMEM_NV_DEVICE(int, nvshmemx_double2_maxloc_reduce_block, (nvshmem_team_t _team, double2 *_dest, const double2 *_source, size_t _nelems),
                  (for (size_t _at = 0; _at < _nelems; _at++) {
                       __syncthreads();
                       const double2 _own = _source[_at];
                       if (nvshmemx_double_max_reduce_block(_team, &_dest[_at].x, &_source[_at].x, 1)) return -1;
                       if (oxshmem_gpu::thread_rank() == 0) _dest[_at].y = _own.x == _dest[_at].x ? _own.y : 1.7976931348623157e308;
                       nvshmemx_double_min_reduce_block(_team, &_dest[_at].y, &_dest[_at].y, 1);
                   }
                   return 0))
#endif

/* ---- Atomics. AMO is the number of an oxshmem_gpu::Amo. ---- */

#define OXSHMEM_NV_ATOMIC(OP, AMO, T, operand, compare) \
    oxshmem_gpu::atomic<T>(OXSHMEM_NV_CTX, oxshmem_gpu::OP, (oxshmem_gpu::Amo)AMO, _dest, operand, compare, _pe)
#define OXSHMEM_NV_FETCHING(NAME, AMO, T, parameters, operand, compare)                                  \
    OXSHMEM_NV_BOTH(T, nvshmem##NAME, parameters,                                                        \
                    (T _new = operand, _old = compare; OXSHMEM_NV_BITS(_word, _new); OXSHMEM_NV_BITS(_other, _old); \
                     OXSHMEM_NV_RESULT(T, OXSHMEM_NV_WORD(OXSHMEM_NV_FETCH, AMO, T, _word, _other))),    \
                    (return OXSHMEM_NV_ATOMIC(FETCHING_ATOMIC, AMO, T, operand, compare)))
#define OXSHMEM_NV_UPDATING(POSTED, FETCHING, AMO, T, parameters, operand)                               \
    OXSHMEM_NV_FETCHING(FETCHING, AMO, T, parameters, operand, 0)                                        \
    OXSHMEM_NV_BOTH(void, nvshmem##POSTED, parameters,                                                   \
                    (T _new = operand; OXSHMEM_NV_BITS(_word, _new); OXSHMEM_NV_NOW(OXSHMEM_NV_WORD(OXSHMEM_NV_POST, AMO, T, _word, 0))), \
                    (OXSHMEM_NV_ATOMIC(ATOMIC, AMO, T, operand, 0)))
#define OXSHMEM_NV_BY_VALUE(POSTED, FETCHING, AMO, T) OXSHMEM_NV_UPDATING(POSTED, FETCHING, AMO, T, (T *_dest, T _value, int _pe), _value)

#define OXSHMEM_NV_EXTENDED(A, N, T)                                            \
    OXSHMEM_NV_FETCHING(N##_atomic_fetch, 0, T, (const T *_dest, int _pe), 0, 0) \
    OXSHMEM_NV_BY_VALUE(N##_atomic_set, N##_atomic_swap, 1, T)
#define OXSHMEM_NV_STANDARD(A, N, T)                                                                       \
    OXSHMEM_NV_FETCHING(N##_atomic_compare_swap, 2, T, (T *_dest, T _cond, T _value, int _pe), _value, _cond) \
    OXSHMEM_NV_BY_VALUE(N##_atomic_add, N##_atomic_fetch_add, 3, T)                                        \
    OXSHMEM_NV_UPDATING(N##_atomic_inc, N##_atomic_fetch_inc, 3, T, (T *_dest, int _pe), 1)
#define OXSHMEM_NV_BITWISE(A, N, T)                                 \
    OXSHMEM_NV_BY_VALUE(N##_atomic_and, N##_atomic_fetch_and, 4, T) \
    OXSHMEM_NV_BY_VALUE(N##_atomic_or, N##_atomic_fetch_or, 5, T)   \
    OXSHMEM_NV_BY_VALUE(N##_atomic_xor, N##_atomic_fetch_xor, 6, T)

OXSHMEM_EXTENDED_TYPES(OXSHMEM_NV_EXTENDED, )
OXSHMEM_AMO_TYPES(OXSHMEM_NV_STANDARD, )
OXSHMEM_BITWISE_TYPES(OXSHMEM_NV_BITWISE, )

/* ---- Wait and test. V is T, or for the _vector routines a pointer to one value for each word. ---- */

#define OXSHMEM_NV_SET(T, V) oxshmem_gpu::Set<T, V>{_ivars, _nelems, _status, OXSHMEM_NV_CMP(_cmp), _value}
#define OXSHMEM_NV_SETS(result, NAME, VECTOR, T, V, WAITS)                                                        \
    OXSHMEM_NV_DEVICE(result, NAME##_all##VECTOR, (T *_ivars, size_t _nelems, const int *_status, int _cmp, V _value), \
                      (return (result)oxshmem_gpu::watch_all(OXSHMEM_NV_CTX, OXSHMEM_NV_SET(T, V), WAITS)))       \
    OXSHMEM_NV_DEVICE(size_t, NAME##_any##VECTOR, (T *_ivars, size_t _nelems, const int *_status, int _cmp, V _value), \
                      (return oxshmem_gpu::watch_any(OXSHMEM_NV_CTX, OXSHMEM_NV_SET(T, V), WAITS)))               \
    OXSHMEM_NV_DEVICE(size_t, NAME##_some##VECTOR,                                                                \
                      (T *_ivars, size_t _nelems, size_t *_indices, const int *_status, int _cmp, V _value),      \
                      (return oxshmem_gpu::watch_some(OXSHMEM_NV_CTX, OXSHMEM_NV_SET(T, V), _indices, _nelems, WAITS)))
#define OXSHMEM_NV_WAIT_ON_STREAM(N, NAME, T, count, status, values, value, ...)                       \
    OXSHMEM_NV_HOST(void, nvshmemx##N##NAME##_on_stream, (T *_ivars, __VA_ARGS__, oxshmem_nv_stream_t _stream), \
                    (OXSHMEM_NV_LATER((OXSHMEM_GPU_WAIT_ALL, oxshmem_nv##N, 0, 0, SHMEM_TEAM_INVALID, (void *)status, values, \
                                       count, sizeof(T), 0, 0, (uint64_t *)_ivars, (uint64_t)value, OXSHMEM_NV_CMP(_cmp)))))

#define OXSHMEM_NV_WAITS(A, N, T)                                                                            \
    OXSHMEM_NV_DEVICE(void, nvshmem##N##_wait_until, (T *_ivar, int _cmp, T _value),                         \
                      (oxshmem_gpu::wait_until(OXSHMEM_NV_CTX, _ivar, OXSHMEM_NV_CMP(_cmp), _value)))        \
    OXSHMEM_NV_DEVICE(int, nvshmem##N##_test, (T *_ivar, int _cmp, T _value),                                \
                      (return oxshmem_gpu::test(OXSHMEM_NV_CTX, _ivar, OXSHMEM_NV_CMP(_cmp), _value)))       \
    OXSHMEM_NV_SETS(void, nvshmem##N##_wait_until, , T, T, true)                                             \
    OXSHMEM_NV_SETS(void, nvshmem##N##_wait_until, _vector, T, const T *, true)                              \
    OXSHMEM_NV_SETS(int, nvshmem##N##_test, , T, T, false)                                                   \
    OXSHMEM_NV_SETS(int, nvshmem##N##_test, _vector, T, const T *, false)                                    \
    OXSHMEM_NV_WAIT_ON_STREAM(N, _wait_until, T, 1, NULL, NULL, _value, int _cmp, T _value)                  \
    OXSHMEM_NV_WAIT_ON_STREAM(N, _wait_until_all, T, _nelems, _status, NULL, _value, size_t _nelems,         \
                              const int *_status, int _cmp, T _value)                                        \
    OXSHMEM_NV_WAIT_ON_STREAM(N, _wait_until_all_vector, T, _nelems, _status, _values, 0, size_t _nelems,    \
                              const int *_status, int _cmp, const T *_values)
OXSHMEM_P2P_TYPES(OXSHMEM_NV_WAITS, )

#include "../oxshmem/gpu/restore_macros.h"

#endif
