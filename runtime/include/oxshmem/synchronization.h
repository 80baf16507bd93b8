/* Wait and test, ordering, and locks. */

#define OXSHMEM_WATCH_ONE(D, result, N, OP, T) \
    D(result, N, OP, (T *_ivar, int _cmp, T _cmp_value), (_ivar, _cmp, _cmp_value))

/* V is T, or for the _vector routines a pointer to one value for each element. */
#define OXSHMEM_WATCH_SET(D, result, N, OP, T, V)                                             \
    D(result, N, OP, (T *_ivars, size_t _nelems, const int *_status, int _cmp, V _cmp_value), \
      (_ivars, _nelems, _status, _cmp, _cmp_value))

#define OXSHMEM_WATCH_SOME(D, N, OP, T, V)                                                       \
    D(size_t, N, OP,                                                                             \
      (T *_ivars, size_t _nelems, size_t *_indices, const int *_status, int _cmp, V _cmp_value), \
      (_ivars, _nelems, _indices, _status, _cmp, _cmp_value))

#define OXSHMEM_WATCH_FORMS(D, N, T, V, SUFFIX)                    \
    OXSHMEM_WATCH_SET(D, void, N, _wait_until_all##SUFFIX, T, V)   \
    OXSHMEM_WATCH_SET(D, size_t, N, _wait_until_any##SUFFIX, T, V) \
    OXSHMEM_WATCH_SOME(D, N, _wait_until_some##SUFFIX, T, V)       \
    OXSHMEM_WATCH_SET(D, int, N, _test_all##SUFFIX, T, V)          \
    OXSHMEM_WATCH_SET(D, size_t, N, _test_any##SUFFIX, T, V)       \
    OXSHMEM_WATCH_SOME(D, N, _test_some##SUFFIX, T, V)

#define OXSHMEM_WAIT_UNTIL(D, N, T) OXSHMEM_WATCH_ONE(D, void, N, _wait_until, T)
#define OXSHMEM_TEST(D, N, T) OXSHMEM_WATCH_ONE(D, int, N, _test, T)
#define OXSHMEM_WATCH_MANY(D, N, T) \
    OXSHMEM_WATCH_FORMS(D, N, T, T, ) OXSHMEM_WATCH_FORMS(D, N, T, const T *, _vector)

OXSHMEM_P2P_TYPES(OXSHMEM_WAIT_UNTIL, OXSHMEM_DECLARE)
OXSHMEM_P2P_TYPES(OXSHMEM_TEST, OXSHMEM_DECLARE)
OXSHMEM_P2P_TYPES(OXSHMEM_WATCH_MANY, OXSHMEM_DECLARE)

OXSHMEM_ROUTINE(void, shmem_fence, (void))
OXSHMEM_ROUTINE(void, shmem_ctx_fence, (shmem_ctx_t _ctx))
OXSHMEM_ROUTINE(void, shmem_quiet, (void))
OXSHMEM_ROUTINE(void, shmem_ctx_quiet, (shmem_ctx_t _ctx))
OXSHMEM_ROUTINE(void, shmem_pe_quiet, (const int *_target_pes, size_t _npes))
OXSHMEM_ROUTINE(void, shmem_ctx_pe_quiet, (shmem_ctx_t _ctx, const int *_target_pes, size_t _npes))

OXSHMEM_ROUTINE(void, shmem_set_lock, (long *_lock))
OXSHMEM_ROUTINE(int, shmem_test_lock, (long *_lock))
OXSHMEM_ROUTINE(void, shmem_clear_lock, (long *_lock))
