/* Deprecated routines. They draw no warning, so that old programs build with -Werror. */

OXSHMEM_ROUTINE(void, start_pes, (int _npes))
OXSHMEM_ROUTINE(int, _my_pe, (void))
OXSHMEM_ROUTINE(int, _num_pes, (void))
OXSHMEM_ROUTINE(void *, shmalloc, (size_t _size))
OXSHMEM_ROUTINE(void *, shmemalign, (size_t _alignment, size_t _size))
OXSHMEM_ROUTINE(void *, shrealloc, (void *_ptr, size_t _size))
OXSHMEM_ROUTINE(void, shfree, (void *_ptr))

OXSHMEM_ROUTINE(void, shmem_clear_cache_inv, (void))
OXSHMEM_ROUTINE(void, shmem_set_cache_inv, (void))
OXSHMEM_ROUTINE(void, shmem_clear_cache_line_inv, (void *_dest))
OXSHMEM_ROUTINE(void, shmem_set_cache_line_inv, (void *_dest))
OXSHMEM_ROUTINE(void, shmem_udcflush, (void))
OXSHMEM_ROUTINE(void, shmem_udcflush_line, (void *_dest))

#define OXSHMEM_OLD_STANDARD_AMOS(D, N, T) \
    OXSHMEM_AMO_COMPARE(D, N, _cswap, T)   \
    OXSHMEM_AMO_STEP(D, T, N, _finc, T)    \
    OXSHMEM_AMO_STEP(D, void, N, _inc, T)  \
    OXSHMEM_AMO_UPDATE(D, T, N, _fadd, T)  \
    OXSHMEM_AMO_UPDATE(D, void, N, _add, T)

#define OXSHMEM_OLD_EXTENDED_AMOS(D, N, T)  \
    OXSHMEM_AMO_READ(D, N, _fetch, T)       \
    OXSHMEM_AMO_UPDATE(D, void, N, _set, T) \
    OXSHMEM_AMO_UPDATE(D, T, N, _swap, T)

/* The standard lists fewer types, but programs written for other libraries use them all. */
OXSHMEM_AMO_TYPES(OXSHMEM_OLD_STANDARD_AMOS, OXSHMEM_DECLARE)
OXSHMEM_EXTENDED_TYPES(OXSHMEM_OLD_EXTENDED_AMOS, OXSHMEM_DECLARE)

#define OXSHMEM_OLD_WAIT(D, N, T) D(void, N, _wait, (T *_ivar, T _cmp_value), (_ivar, _cmp_value))

OXSHMEM_P2P_TYPES(OXSHMEM_OLD_WAIT, OXSHMEM_DECLARE)
OXSHMEM_ROUTINE(void, shmem_wait, (long *_ivar, long _cmp_value))
OXSHMEM_ROUTINE(void, shmem_wait_until, (long *_ivar, int _cmp, long _cmp_value))

#define OXSHMEM_ACTIVE_SET int _pe_start, int _log_pe_stride, int _pe_size

#define OXSHMEM_ACTIVE_EXCHANGE(name, ...) \
    OXSHMEM_ROUTINE(void, name,            \
                    (void *_dest, const void *_source, __VA_ARGS__, OXSHMEM_ACTIVE_SET, long *_psync))

#define OXSHMEM_ACTIVE_EXCHANGES(SIZE)                                           \
    OXSHMEM_ACTIVE_EXCHANGE(shmem_broadcast##SIZE, size_t _nelems, int _pe_root) \
    OXSHMEM_ACTIVE_EXCHANGE(shmem_collect##SIZE, size_t _nelems)                 \
    OXSHMEM_ACTIVE_EXCHANGE(shmem_fcollect##SIZE, size_t _nelems)                \
    OXSHMEM_ACTIVE_EXCHANGE(shmem_alltoall##SIZE, size_t _nelems)                \
    OXSHMEM_ACTIVE_EXCHANGE(shmem_alltoalls##SIZE, ptrdiff_t _dst, ptrdiff_t _sst, size_t _nelems)

#define OXSHMEM_TO_ALL(OP, N, T)                                                             \
    OXSHMEM_ROUTINE(void, shmem##N##OP##_to_all,                                             \
                    (T *_dest, const T *_source, int _nreduce, OXSHMEM_ACTIVE_SET, T *_pwrk, \
                     long *_psync))

OXSHMEM_ROUTINE(void, shmem_barrier, (OXSHMEM_ACTIVE_SET, long *_psync))
OXSHMEM_ROUTINE(void, shmem_sync, (OXSHMEM_ACTIVE_SET, long *_psync))
OXSHMEM_ACTIVE_EXCHANGES(32)
OXSHMEM_ACTIVE_EXCHANGES(64)
OXSHMEM_OLD_LOGICAL_TYPES(OXSHMEM_TO_ALL, _and)
OXSHMEM_OLD_LOGICAL_TYPES(OXSHMEM_TO_ALL, _or)
OXSHMEM_OLD_LOGICAL_TYPES(OXSHMEM_TO_ALL, _xor)
OXSHMEM_OLD_ORDERED_TYPES(OXSHMEM_TO_ALL, _max)
OXSHMEM_OLD_ORDERED_TYPES(OXSHMEM_TO_ALL, _min)
OXSHMEM_OLD_SUM_TYPES(OXSHMEM_TO_ALL, _sum)
OXSHMEM_OLD_SUM_TYPES(OXSHMEM_TO_ALL, _prod)
