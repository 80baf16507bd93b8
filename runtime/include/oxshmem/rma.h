/* Put, get and signals. */

#define OXSHMEM_CONTIGUOUS(D, N, OP, T)                                   \
    D(void, N, OP, (T *_dest, const T *_source, size_t _nelems, int _pe), \
      (_dest, _source, _nelems, _pe))

#define OXSHMEM_STRIDED(D, N, OP, T)                                                         \
    D(void, N, OP,                                                                           \
      (T *_dest, const T *_source, ptrdiff_t _dst, ptrdiff_t _sst, size_t _nelems, int _pe), \
      (_dest, _source, _dst, _sst, _nelems, _pe))

#define OXSHMEM_BLOCK_STRIDED(D, N, OP, T)                                        \
    D(void, N, OP,                                                                \
      (T *_dest, const T *_source, ptrdiff_t _dst, ptrdiff_t _sst, size_t _bsize, \
       size_t _nblocks, int _pe),                                                 \
      (_dest, _source, _dst, _sst, _bsize, _nblocks, _pe))

#define OXSHMEM_SIGNALLING(D, N, OP, T)                                                   \
    D(void, N, OP,                                                                        \
      (T *_dest, const T *_source, size_t _nelems, uint64_t *_sig_addr, uint64_t _signal, \
       int _sig_op, int _pe),                                                             \
      (_dest, _source, _nelems, _sig_addr, _signal, _sig_op, _pe))

/* Typed routines have a name N and no SIZE; sized ones the reverse. */
#define OXSHMEM_TRANSFERS(D, N, T, SIZE)             \
    OXSHMEM_CONTIGUOUS(D, N, _put##SIZE, T)          \
    OXSHMEM_CONTIGUOUS(D, N, _get##SIZE, T)          \
    OXSHMEM_CONTIGUOUS(D, N, _put##SIZE##_nbi, T)    \
    OXSHMEM_CONTIGUOUS(D, N, _get##SIZE##_nbi, T)    \
    OXSHMEM_SIGNALLING(D, N, _put##SIZE##_signal, T) \
    OXSHMEM_SIGNALLING(D, N, _put##SIZE##_signal_nbi, T)

#define OXSHMEM_STRIDED_TRANSFERS(D, N, T, SIZE) \
    OXSHMEM_STRIDED(D, N, _iput##SIZE, T)        \
    OXSHMEM_STRIDED(D, N, _iget##SIZE, T)        \
    OXSHMEM_BLOCK_STRIDED(D, N, _ibput##SIZE, T) \
    OXSHMEM_BLOCK_STRIDED(D, N, _ibget##SIZE, T)

#define OXSHMEM_TYPED_RMA(D, N, T)                                      \
    OXSHMEM_TRANSFERS(D, N, T, )                                        \
    OXSHMEM_STRIDED_TRANSFERS(D, N, T, )                                \
    D(void, N, _p, (T *_dest, T _value, int _pe), (_dest, _value, _pe)) \
    D(T, N, _g, (const T *_source, int _pe), (_source, _pe))

#define OXSHMEM_SIZED_RMA(SIZE)                          \
    OXSHMEM_TRANSFERS(OXSHMEM_DECLARE_CTX, , void, SIZE) \
    OXSHMEM_STRIDED_TRANSFERS(OXSHMEM_DECLARE_CTX, , void, SIZE)

#define OXSHMEM_SIGNAL_UPDATE(D, OP) \
    D(void, , OP, (uint64_t *_sig_addr, uint64_t _signal, int _pe), (_sig_addr, _signal, _pe))

OXSHMEM_RMA_TYPES(OXSHMEM_TYPED_RMA, OXSHMEM_DECLARE_CTX)
OXSHMEM_SIZED_RMA(8)
OXSHMEM_SIZED_RMA(16)
OXSHMEM_SIZED_RMA(32)
OXSHMEM_SIZED_RMA(64)
OXSHMEM_SIZED_RMA(128)
OXSHMEM_TRANSFERS(OXSHMEM_DECLARE_CTX, , void, mem)

OXSHMEM_SIGNAL_UPDATE(OXSHMEM_DECLARE_CTX, _signal_add)
OXSHMEM_SIGNAL_UPDATE(OXSHMEM_DECLARE_CTX, _signal_set)
OXSHMEM_ROUTINE(uint64_t, shmem_signal_fetch, (const uint64_t *_sig_addr))
OXSHMEM_ROUTINE(uint64_t, shmem_signal_wait_until,
                (uint64_t *_sig_addr, int _cmp, uint64_t _cmp_value))
