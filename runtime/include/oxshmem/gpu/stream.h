/*
 * Host calls that take effect in a stream's order. Each is complete, at its target too, before the
 * stream goes on. The kernels are the library's, so any C compiler will do. A stream is a
 * cudaStream_t, a CUstream or a hipStream_t.
 */
#ifndef OXSHMEM_GPU_STREAM_H
#define OXSHMEM_GPU_STREAM_H

#include "host.h"

OXSHMEM_GPU_WRAPPER int oxshmem_gpu_start(const char *_routine, const shmemg_ctx_t *_ctx,
                                          const struct oxshmem_gpu_task *_task, void *_stream) {
    oxshmem_gpu_enqueue(_routine, _ctx, sizeof *_ctx, _task, OXSHMEM_GPU_STREAM(_stream));
    return 0;
}

/* The fields of its task come last. */
#define OXSHMEM_GPU_ON_STREAM(result, returns, NAME, parameters, ...)                             \
    OXSHMEM_GPU_WRAPPER result shmemg##NAME##_on_stream(                                          \
        shmemg_ctx_t _ctx, OXSHMEM_UNWRAP parameters void *_stream) {                             \
        const struct oxshmem_gpu_task _task = {__VA_ARGS__};                                      \
        returns oxshmem_gpu_start(__func__, &_ctx, &_task, _stream);                              \
    }

/* ---- Puts, gets and signals ---- */

#define OXSHMEM_GPU_POINT(NAME, parameters, STEP, pe, dest, source, len, signal, value, how)      \
    OXSHMEM_GPU_ON_STREAM(void, , NAME, parameters, STEP, 0, 0, pe, SHMEM_TEAM_INVALID, dest,     \
                          source, len, 1, 0, 0, signal, value, how)

OXSHMEM_GPU_POINT(_putmem, (void *_dest, const void *_source, size_t _nelems, int _pe, ),
                  OXSHMEM_GPU_PUT, _pe, _dest, _source, _nelems, NULL, 0, 0)
OXSHMEM_GPU_POINT(_getmem, (void *_dest, const void *_source, size_t _nelems, int _pe, ),
                  OXSHMEM_GPU_GET, _pe, _dest, _source, _nelems, NULL, 0, 0)
OXSHMEM_GPU_POINT(_putmem_signal,
                  (void *_dest, const void *_source, size_t _nelems, uint64_t *_sig_addr,
                   uint64_t _signal, int _sig_op, int _pe, ),
                  OXSHMEM_GPU_PUT_SIGNAL, _pe, _dest, _source, _nelems, _sig_addr, _signal, _sig_op)
OXSHMEM_GPU_POINT(_signal, (uint64_t *_sig_addr, uint64_t _signal, int _sig_op, int _pe, ),
                  OXSHMEM_GPU_PUT_SIGNAL, _pe, NULL, NULL, 0, _sig_addr, _signal, _sig_op)
OXSHMEM_GPU_POINT(_signal_wait_until, (uint64_t *_sig_addr, int _cmp, uint64_t _cmp_value, ),
                  OXSHMEM_GPU_WAIT, 0, NULL, NULL, 0, _sig_addr, _cmp_value, _cmp)
OXSHMEM_GPU_POINT(_quiet, (), OXSHMEM_GPU_QUIET, 0, NULL, NULL, 0, NULL, 0, 0)
OXSHMEM_GPU_POINT(_barrier_all, (), OXSHMEM_GPU_BARRIER_ALL, 0, NULL, NULL, 0, NULL, 0, 0)
OXSHMEM_GPU_POINT(_sync_all, (), OXSHMEM_GPU_SYNC_ALL, 0, NULL, NULL, 0, NULL, 0, 0)

#define OXSHMEM_GPU_COLUMN(NAME, STEP, BITS)                                                      \
    OXSHMEM_GPU_ON_STREAM(void, , NAME##BITS,                                                     \
                          (void *_dest, const void *_source, ptrdiff_t _dst, ptrdiff_t _sst,      \
                           size_t _nelems, int _pe, ),                                            \
                          STEP, 0, 0, _pe, SHMEM_TEAM_INVALID, _dest, _source, _nelems, BITS / 8, \
                          _dst, _sst, NULL, 0, 0)
#define OXSHMEM_GPU_COLUMNS(BITS)                            \
    OXSHMEM_GPU_COLUMN(_iput, OXSHMEM_GPU_STRIDED_PUT, BITS) \
    OXSHMEM_GPU_COLUMN(_iget, OXSHMEM_GPU_STRIDED_GET, BITS)
OXSHMEM_GPU_COLUMNS(8)
OXSHMEM_GPU_COLUMNS(16)
OXSHMEM_GPU_COLUMNS(32)
OXSHMEM_GPU_COLUMNS(64)
OXSHMEM_GPU_COLUMNS(128)

#define OXSHMEM_GPU_WORDS(A, N, T)                                                                \
    OXSHMEM_GPU_ON_STREAM(void, , N##_p, (T *_dest, T _value, int _pe, ), OXSHMEM_GPU_PUT_VALUE,  \
                          0, 0, _pe, SHMEM_TEAM_INVALID, _dest, NULL, 1, sizeof(T), 0, 0, NULL,   \
                          (uint64_t)_value, 0)                                                    \
    OXSHMEM_GPU_ON_STREAM(void, , N##_wait_until_all,                                             \
                          (T *_ivars, size_t _nelems, const int *_status, int _cmp, T _value, ),  \
                          OXSHMEM_GPU_WAIT_ALL, OXSHMEM_GPU_ELEMENT(T), 0, 0, SHMEM_TEAM_INVALID, \
                          (void *)_status, NULL, _nelems, sizeof(T), 0, 0, (uint64_t *)_ivars,    \
                          (uint64_t)_value, _cmp)
OXSHMEM_P2P_TYPES(OXSHMEM_GPU_WORDS, )

/* ---- Collectives. They return 0, since a failure ends the job. ---- */

#define OXSHMEM_GPU_MEETING(NAME, STEP)                                                           \
    OXSHMEM_GPU_ON_STREAM(int, return, NAME, (shmem_team_t _team, ), STEP, 0, 0, 0, _team, NULL,  \
                          NULL, 0, 1, 0, 0, NULL, 0, 0)
OXSHMEM_GPU_MEETING(_team_barrier, OXSHMEM_GPU_BARRIER)
OXSHMEM_GPU_MEETING(_team_sync, OXSHMEM_GPU_SYNC)

#define OXSHMEM_GPU_TOGETHER(NAME, STEP, OPERATOR, T, SIZE, ELEMENT, parameters, root, dst, sst)  \
    OXSHMEM_GPU_ON_STREAM(int, return, NAME,                                                      \
                          (shmem_team_t _team, T *_dest, const T *_source,                        \
                           OXSHMEM_GPU_INSIDE parameters),                                        \
                          STEP, ELEMENT, OPERATOR, root, _team, _dest, _source, _nelems, SIZE,    \
                          dst, sst, NULL, 0, 0)
#define OXSHMEM_GPU_INSIDE(...) __VA_ARGS__
#define OXSHMEM_GPU_ON_STREAMS(NAME, STEP, OPERATOR, T, SIZE, ELEMENT) \
    OXSHMEM_GPU_TOGETHER(NAME, STEP, OPERATOR, T, SIZE, ELEMENT, (size_t _nelems, ), 0, 1, 1)

#define OXSHMEM_GPU_STREAM_MOVING(N, MEM, T, SIZE)                                                \
    OXSHMEM_GPU_TOGETHER(N##_broadcast##MEM, OXSHMEM_GPU_BROADCAST, 0, T, SIZE, 0,                \
                         (size_t _nelems, int _root, ), _root, 1, 1)                              \
    OXSHMEM_GPU_ON_STREAMS(N##_fcollect##MEM, OXSHMEM_GPU_FCOLLECT, 0, T, SIZE, 0)                \
    OXSHMEM_GPU_ON_STREAMS(N##_collect##MEM, OXSHMEM_GPU_COLLECT, 0, T, SIZE, 0)                  \
    OXSHMEM_GPU_ON_STREAMS(N##_alltoall##MEM, OXSHMEM_GPU_ALLTOALL, 0, T, SIZE, 0)                \
    OXSHMEM_GPU_TOGETHER(N##_alltoalls##MEM, OXSHMEM_GPU_ALLTOALL, 0, T, SIZE, 0,                 \
                         (ptrdiff_t _dst, ptrdiff_t _sst, size_t _nelems, ), 0, _dst, _sst)

#define OXSHMEM_GPU_STREAM_ELEMENTS(N, T, SIZE, ELEMENT)               \
    OXSHMEM_GPU_STREAM_MOVING(N, , T, SIZE)                            \
    OXSHMEM_GPU_ORDERED(OXSHMEM_GPU_ON_STREAMS, N, T, SIZE, ELEMENT)   \
    OXSHMEM_GPU_ARITHMETIC(OXSHMEM_GPU_ON_STREAMS, N, T, SIZE, ELEMENT)
#define OXSHMEM_GPU_STREAM_TYPED(A, N, T) \
    OXSHMEM_GPU_STREAM_ELEMENTS(N, T, sizeof(T), OXSHMEM_GPU_ELEMENT(T))
#define OXSHMEM_GPU_STREAM_LOGICAL(A, N, T) \
    OXSHMEM_GPU_LOGICAL(OXSHMEM_GPU_ON_STREAMS, N, T, sizeof(T), OXSHMEM_GPU_ELEMENT(T))
#define OXSHMEM_GPU_STREAM_HALVES(A, N, SIZE, ELEMENT) \
    OXSHMEM_GPU_STREAM_ELEMENTS(N, void, SIZE, ELEMENT)
#define OXSHMEM_GPU_STREAM_COMPLEXES(A, N, SIZE, ELEMENT) \
    OXSHMEM_GPU_ARITHMETIC(OXSHMEM_GPU_ON_STREAMS, N, void, SIZE, ELEMENT)

OXSHMEM_GPU_STREAM_MOVING(, mem, void, 1)
OXSHMEM_GPU_RMA_TYPES(OXSHMEM_GPU_STREAM_TYPED, )
OXSHMEM_LOGICAL_TYPES(OXSHMEM_GPU_STREAM_LOGICAL, )
OXSHMEM_GPU_HALF_TYPES(OXSHMEM_GPU_STREAM_HALVES, )
OXSHMEM_GPU_COMPLEX_TYPES(OXSHMEM_GPU_STREAM_COMPLEXES, )

#endif
