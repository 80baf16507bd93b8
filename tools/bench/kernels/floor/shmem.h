/* The hardware floor: each routine that the kernels call, as the bare instructions it needs.
 *
 * With this in place of a library's header, the floor runs the very same loops and checks. It is
 * no OpenSHMEM: it ignores every argument that the kernels do not vary, and its collectives are for
 * PEs that take turns with their buffers. */
#include "machine.h"
#include <string.h>

#define SHMEM_MAJOR_VERSION 1
#define SHMEM_MINOR_VERSION 4
enum { SHMEM_SYNC_SIZE = 1, SHMEM_SYNC_VALUE = 0, SHMEM_REDUCE_MIN_WRKDATA_SIZE = 1 };
enum { SHMEM_THREAD_MULTIPLE, SHMEM_CTX_PRIVATE };
typedef int shmem_ctx_t;

#define shmem_init() ((void)0)
#define shmem_init_thread(wanted, level) (*(level) = (wanted), 0)
#define shmem_finalize() ((void)0)
#define shmem_my_pe() floor_me
#define shmem_n_pes() floor_pes
#define shmem_ctx_create(options, ctx) (*(ctx) = 0)
#define shmem_ctx_destroy(ctx) ((void)(ctx))

#define shmem_quiet() floor_full_fence()
#define shmem_ctx_quiet(ctx) floor_full_fence()
#define shmem_fence() __atomic_thread_fence(__ATOMIC_RELEASE)
#define shmem_long_p(dest, value, pe) __atomic_store_n(AT(pe, dest), value, __ATOMIC_RELAXED)
#define shmem_ctx_long_p(ctx, dest, value, pe) shmem_long_p(dest, value, pe)
#define shmem_long_g(source, pe) (*(volatile long *)AT(pe, source))
#define shmem_long_atomic_fetch_add(dest, value, pe) ADD(AT(pe, dest), value)
#define shmem_long_atomic_add(dest, value, pe) ((void)ADD(AT(pe, dest), value))
#define shmem_long_atomic_inc(dest, pe) ((void)ADD(AT(pe, dest), 1))
#define shmem_long_atomic_compare_swap(dest, old, new, pe)                                         \
    __sync_val_compare_and_swap(AT(pe, dest), old, new)
#define shmem_putmem(dest, source, bytes, pe) floor_copy(AT(pe, dest), source, bytes)
#define shmem_putmem_nbi shmem_putmem
#define shmem_getmem(dest, source, bytes, pe) floor_copy(dest, AT(pe, source), bytes)
#define shmem_long_test(word, equal, value) (LOAD(word) == (value))
#define shmem_long_wait_until(word, equal, value) while (LOAD(word) != (value)) KEEP_ACCESSES()

#define shmem_malloc(bytes) shmem_align(1, bytes)
#define shmem_barrier_all() floor_barrier()
#define shmem_barrier(first, stride, size, psync) ((void)(psync), floor_barrier())
#define shmem_broadcast64(dest, source, words, root, ...) floor_broadcast(dest, source, words, root)
#define shmem_long_sum_to_all(dest, source, words, ...) floor_sum(dest, source, words)
#define shmem_fcollect64(dest, source, words, ...) floor_gather(dest, source, words, 0)
#define shmem_collect64(dest, source, words, ...) floor_collect(dest, source, words)
#define shmem_alltoall64(dest, source, words, ...) floor_gather(dest, source, words, words)

static inline void floor_copy(void *dest, const void *source, size_t bytes)
{
    if (bytes == sizeof(long))
        memcpy(dest, source, sizeof(long));
    else
        memcpy(dest, source, bytes);
    KEEP_ACCESSES();
}

/* The kernels use it only to poll. */
static inline long shmem_long_atomic_fetch(long *source, int pe)
{
    floor_relax();
    return LOAD(AT(pe, source));
}

static inline void shmem_long_iput(long *dest, const long *source, long dest_stride,
                                   long source_stride, long words, int pe)
{
    dest = AT(pe, dest);
#pragma GCC unroll 8
    for (long i = 0; i < words; i++)
        dest[i * dest_stride] = source[i * source_stride];
}

static inline void shmem_long_iget(long *dest, const long *source, long dest_stride,
                                   long source_stride, long words, int pe)
{
    source = AT(pe, source);
    for (long i = 0; i < words; i++)
        dest[i * dest_stride] = source[i * source_stride];
}

static inline void *shmem_align(size_t alignment, size_t bytes)
{
    char *block = floor_heap_top + -(uintptr_t)floor_heap_top % alignment;
    floor_heap_top = block + bytes;
    floor_barrier();
    return block;
}

static inline void shmem_free(void *last_block)
{
    floor_barrier();
    floor_heap_top = last_block;
}

/* A ticket lock, since OpenSHMEM's locks are first come, first served. */
static inline void shmem_set_lock(long *lock)
{
    unsigned *next = (unsigned *)AT(0, lock), *serving = next + 1;
    for (unsigned ticket = ADD(next, 1); LOAD(serving) != ticket;) {
    }
}

static inline void shmem_clear_lock(long *lock)
{
    unsigned *serving = (unsigned *)AT(0, lock) + 1;
    STORE(serving, LOAD(serving) + 1);
}

static inline void floor_broadcast(long *dest, const long *source, long words, int root)
{
    if (floor_me == root) {
        if (FLOOR == PUSH)
            FOR_OTHERS(pe)
                floor_copy(AT(pe, dest), source, words * sizeof(long));
        floor_post(source[0]);
        return;
    }
    floor_step++;
    long first = floor_await(root);
    if (FLOOR != PUSH && words == 1)
        dest[0] = first;
    else if (FLOOR != PUSH)
        floor_copy(dest, AT(root, source), words * sizeof(long));
}

/* Each PE's block for PE `n` starts at `source + n * spacing`. */
static inline void floor_gather(long *dest, const long *source, long words, long spacing)
{
    const long *block = source + floor_me * spacing;
    bool flag_has_all = words == 1 && (spacing == 0 || floor_pes == 2);
    if (FLOOR == PUSH)
        FOR_OTHERS(pe)
            floor_copy(AT(pe, dest) + floor_me * words, source + pe * spacing,
                       words * sizeof(long));
    floor_post(source[floor_next(floor_me) * spacing]);
    floor_copy(dest + floor_me * words, block, words * sizeof(long));
    FOR_OTHERS(pe) {
        long first = floor_await(pe);
        if (FLOOR != PUSH && flag_has_all)
            dest[pe * words] = first;
        else if (FLOOR != PUSH)
            floor_copy(dest + pe * words, AT(pe, block), words * sizeof(long));
    }
}

static inline void floor_collect(long *dest, const long *source, long words)
{
    floor_post(words);
    for (int pe = 0; pe < floor_pes; pe++) {
        long given = pe == floor_me ? words : floor_await(pe);
        if (FLOOR != PUSH || pe == floor_me)
            floor_copy(dest, AT(pe, source), given * sizeof(long));
        if (FLOOR == PUSH && pe == floor_me)
            FOR_OTHERS(other)
                floor_copy(AT(other, dest), source, words * sizeof(long));
        dest += given;
    }
    if (FLOOR == PUSH)
        floor_barrier();
}

/* `sum` may be `left`. */
#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void floor_add(long *sum, const long *left, const long *right, long words)
{
#pragma GCC ivdep
    for (long i = 0; i < words; i++)
        sum[i] = left[i] + right[i];
}

static inline void floor_add_all(long *dest, const long *source, long words)
{
    const long *so_far = source;
    FOR_OTHERS(pe) {
        floor_add(dest, so_far, AT(pe, source), words);
        so_far = dest;
    }
}

static inline void floor_sum(long *dest, const long *source, long words)
{
    enum { WORTH_SPLITTING = 2048, CACHED_WORDS = 1024 };
    long first = source[0];
    floor_post(first);
    FOR_OTHERS(pe)
        first += floor_await(pe);
    if (words == 1) {
        dest[0] = first;
    } else if (words * floor_pes < WORTH_SPLITTING) {
        floor_add_all(dest, source, words);
    } else {
        long end = (floor_me + 1) * words / floor_pes;
        for (long at = floor_me * words / floor_pes; at < end; at += CACHED_WORDS) {
            long length = end - at < CACHED_WORDS ? end - at : CACHED_WORDS;
            floor_add_all(dest + at, source + at, length);
            FOR_OTHERS(pe)
                floor_copy(AT(pe, dest) + at, dest + at, length * sizeof(long));
        }
        floor_barrier();
    }
}
