/*
 * The routines that kernels call. Each row gives shmemg<NAME> on the default context, and
 * shmemg_ctx<NAME>, which takes a context first.
 */
#ifndef OXSHMEM_GPU_ROUTINES_H
#define OXSHMEM_GPU_ROUTINES_H

#include "order.h"

#ifdef __CUDACC_RTC__
/* The program copies a context to this global of its module. */
extern "C" {
__constant__ shmemg_ctx_t shmemg_default_ctx;
}
#else
/* Without a device link step each source file has its own, so each tells the library of it. */
static __constant__ shmemg_ctx_t shmemg_default_ctx;

namespace oxshmem_gpu {
namespace {
struct File {
    static const char *set(const void *ctx) { return write_symbol(shmemg_default_ctx, ctx); }
    static void add() { oxshmem_gpu_add_file(set, OXSHMEM_GPU_LAYOUT, __BASE_FILE__); }
#if defined(__HIP__) && !defined(__HIP_DEVICE_COMPILE__)
    /*
     * A library that is opened late is set at once, but hipcc registers its variables only after
     * its constructors. A later subsection of the same list runs after that too.
     */
    __attribute__((noinline)) File() {
        asm(".pushsection .init_array, 1, \"aw\"\n.balign 8\n.quad %c0\n.popsection" ::"X"(add));
    }
#else
    File() { add(); }
#endif
    ~File() { oxshmem_gpu_remove_file(set); }
} this_file;
} // namespace
} // namespace oxshmem_gpu
#endif

/* The last argument is a call of a function in oxshmem_gpu, where the context is _ctx. */
#define OXSHMEM_GPU_FORMS(result, NAME, without, with, ...)                      \
    OXSHMEM_DEVICE result shmemg##NAME without {                                 \
        const shmemg_ctx_t &_ctx = shmemg_default_ctx;                           \
        return (result)oxshmem_gpu::__VA_ARGS__;                                 \
    }                                                                            \
    OXSHMEM_DEVICE result shmemg_ctx##NAME with { return (result)oxshmem_gpu::__VA_ARGS__; }
#define OXSHMEM_GPU_ROW(result, NAME, parameters, ...) \
    OXSHMEM_GPU_FORMS(result, NAME, parameters,        \
                      (const shmemg_ctx_t &_ctx, OXSHMEM_UNWRAP parameters), __VA_ARGS__)
#define OXSHMEM_GPU_BARE_ROW(result, NAME, ...) \
    OXSHMEM_GPU_FORMS(result, NAME, (), (const shmemg_ctx_t &_ctx), __VA_ARGS__)

/* ---- Queries and ordering ---- */

OXSHMEM_GPU_BARE_ROW(int, _my_pe, checked(_ctx)._pe)
OXSHMEM_GPU_BARE_ROW(int, _n_pes, checked(_ctx)._n_pes)
OXSHMEM_GPU_ROW(void *, _ptr, (const void *_dest, int _pe), pointer_to(_ctx, _dest, _pe))

OXSHMEM_GPU_BARE_ROW(void, _fence, fence(_ctx))
OXSHMEM_GPU_ROW(void, _pe_fence, (int _pe), fence_pe(_ctx, _pe))
OXSHMEM_GPU_BARE_ROW(void, _quiet, quiet(_ctx))
OXSHMEM_GPU_BARE_ROW(void, _threadfence_system, fence_system(_ctx))

#define OXSHMEM_GPU_BARRIERS(SCOPE, G)                                                   \
    OXSHMEM_GPU_BARE_ROW(void, _barrier_all##SCOPE, barrier<oxshmem_gpu::G>(_ctx, true)) \
    OXSHMEM_GPU_BARE_ROW(void, _sync_all##SCOPE, barrier<oxshmem_gpu::G>(_ctx, false))
OXSHMEM_GPU_BARRIERS(, Thread)
OXSHMEM_GPU_BARRIERS(_htg, Warp)
OXSHMEM_GPU_BARRIERS(_tg, Block)

/* ---- Put and get: for a thread, a warp (_htg) and a block (_tg), blocking and not ---- */

#define OXSHMEM_GPU_TRANSFERS(TO, FROM, END, T, G, WAITS)                                       \
    OXSHMEM_GPU_ROW(void, TO##END, (T *_dest, const T *_source, size_t _nelems, int _pe),       \
                    put<oxshmem_gpu::G, T>(_ctx, _dest, _source, _nelems, _pe, WAITS))          \
    OXSHMEM_GPU_ROW(void, FROM##END, (T *_dest, const T *_source, size_t _nelems, int _pe),     \
                    get<oxshmem_gpu::G, T>(_ctx, _dest, _source, _nelems, _pe, WAITS))          \
    OXSHMEM_GPU_ROW(void, TO##_signal##END,                                                     \
                    (T *_dest, const T *_source, size_t _nelems, uint64_t *_sig_addr,           \
                     uint64_t _signal_value, int _sig_op, int _pe),                             \
                    put_signal<oxshmem_gpu::G, T>(_ctx, _dest, _source, _nelems, _sig_addr,     \
                                                  _signal_value, _sig_op, _pe, WAITS))
#define OXSHMEM_GPU_SCOPES(TO, FROM, T)                       \
    OXSHMEM_GPU_TRANSFERS(TO, FROM, , T, Thread, true)        \
    OXSHMEM_GPU_TRANSFERS(TO, FROM, _nbi, T, Thread, false)   \
    OXSHMEM_GPU_TRANSFERS(TO, FROM, _htg, T, Warp, true)      \
    OXSHMEM_GPU_TRANSFERS(TO, FROM, _nbi_htg, T, Warp, false) \
    OXSHMEM_GPU_TRANSFERS(TO, FROM, _tg, T, Block, true)      \
    OXSHMEM_GPU_TRANSFERS(TO, FROM, _nbi_tg, T, Block, false)
#define OXSHMEM_GPU_TYPED(A, N, T)                                                                 \
    OXSHMEM_GPU_SCOPES(N##_put, N##_get, T)                                                        \
    OXSHMEM_GPU_ROW(void, N##_p, (T *_dest, T _value, int _pe),                                   \
                    put_value(_ctx, _dest, _value, _pe))                                           \
    OXSHMEM_GPU_ROW(T, N##_g, (const T *_source, int _pe), get_value(_ctx, _source, _pe))

/* The standard's RMA types but long double, which devices lack. */
#define OXSHMEM_GPU_RMA_TYPES(X, A)                                  \
    OXSHMEM_P2P_TYPES(X, A) OXSHMEM_CHARS(X, A) OXSHMEM_FLOATS(X, A) \
    OXSHMEM_INT8_16(X, A) OXSHMEM_UINT8_16(X, A)

OXSHMEM_GPU_SCOPES(_putmem, _getmem, void)
OXSHMEM_GPU_RMA_TYPES(OXSHMEM_GPU_TYPED, )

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
                send_signal(_ctx, _sig_addr, _signal, SHMEM_SIGNAL_SET, _pe, false))
OXSHMEM_GPU_ROW(void, _signal_add, (uint64_t *_sig_addr, uint64_t _signal, int _pe),
                send_signal(_ctx, _sig_addr, _signal, SHMEM_SIGNAL_ADD, _pe, false))
OXSHMEM_GPU_ROW(uint64_t, _signal_fetch, (const uint64_t *_sig_addr), watch(_ctx, _sig_addr))
OXSHMEM_GPU_ROW(uint64_t, _signal_wait_until, (uint64_t *_sig_addr, int _cmp, uint64_t _cmp_value),
                wait_until(_ctx, _sig_addr, _cmp, _cmp_value))

#define OXSHMEM_GPU_WAITS(A, N, T)                                            \
    OXSHMEM_GPU_ROW(void, N##_wait_until, (T *_ivar, int _cmp, T _cmp_value), \
                    wait_until(_ctx, _ivar, _cmp, _cmp_value))                \
    OXSHMEM_GPU_ROW(int, N##_test, (T *_ivar, int _cmp, T _cmp_value),        \
                    test(_ctx, _ivar, _cmp, _cmp_value))
OXSHMEM_P2P_TYPES(OXSHMEM_GPU_WAITS, )

#endif
