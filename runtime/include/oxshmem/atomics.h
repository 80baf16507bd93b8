/* Atomic memory operations. */

#define OXSHMEM_AMO_READ(D, N, OP, T) D(T, N, OP, (const T *_source, int _pe), (_source, _pe))
#define OXSHMEM_AMO_STEP(D, result, N, OP, T) D(result, N, OP, (T *_dest, int _pe), (_dest, _pe))
#define OXSHMEM_AMO_UPDATE(D, result, N, OP, T) \
    D(result, N, OP, (T *_dest, T _value, int _pe), (_dest, _value, _pe))
#define OXSHMEM_AMO_COMPARE(D, N, OP, T) \
    D(T, N, OP, (T *_dest, T _cond, T _value, int _pe), (_dest, _cond, _value, _pe))

/* An update that fetches the old value: blocking, and not. */
#define OXSHMEM_AMO_FETCHING(D, N, OP, T) \
    OXSHMEM_AMO_UPDATE(D, T, N, OP, T)    \
    D(void, N, OP##_nbi, (T *_fetch, T *_dest, T _value, int _pe), (_fetch, _dest, _value, _pe))

#define OXSHMEM_AMO_OPERATOR(D, N, OP, T)          \
    OXSHMEM_AMO_UPDATE(D, void, N, _atomic##OP, T) \
    OXSHMEM_AMO_FETCHING(D, N, _atomic_fetch##OP, T)

#define OXSHMEM_STANDARD_AMOS(D, N, T)                                                      \
    OXSHMEM_AMO_OPERATOR(D, N, _add, T)                                                     \
    OXSHMEM_AMO_STEP(D, void, N, _atomic_inc, T)                                            \
    OXSHMEM_AMO_STEP(D, T, N, _atomic_fetch_inc, T)                                         \
    D(void, N, _atomic_fetch_inc_nbi, (T *_fetch, T *_dest, int _pe), (_fetch, _dest, _pe)) \
    OXSHMEM_AMO_COMPARE(D, N, _atomic_compare_swap, T)                                      \
    D(void, N, _atomic_compare_swap_nbi, (T *_fetch, T *_dest, T _cond, T _value, int _pe), \
      (_fetch, _dest, _cond, _value, _pe))

#define OXSHMEM_EXTENDED_AMOS(D, N, T)                                                            \
    OXSHMEM_AMO_READ(D, N, _atomic_fetch, T)                                                      \
    D(void, N, _atomic_fetch_nbi, (T *_fetch, const T *_source, int _pe), (_fetch, _source, _pe)) \
    OXSHMEM_AMO_UPDATE(D, void, N, _atomic_set, T)                                                \
    OXSHMEM_AMO_FETCHING(D, N, _atomic_swap, T)

#define OXSHMEM_BITWISE_AMOS(D, N, T)   \
    OXSHMEM_AMO_OPERATOR(D, N, _and, T) \
    OXSHMEM_AMO_OPERATOR(D, N, _or, T)  \
    OXSHMEM_AMO_OPERATOR(D, N, _xor, T)

OXSHMEM_AMO_TYPES(OXSHMEM_STANDARD_AMOS, OXSHMEM_DECLARE_CTX)
OXSHMEM_EXTENDED_TYPES(OXSHMEM_EXTENDED_AMOS, OXSHMEM_DECLARE_CTX)
OXSHMEM_HOST_BITWISE_TYPES(OXSHMEM_BITWISE_AMOS, OXSHMEM_DECLARE_CTX)
