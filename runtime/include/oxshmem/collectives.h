/* Collectives on teams. */

#define OXSHMEM_COLLECTIVE(D, N, OP, T)                                             \
    D(int, N, OP, (shmem_team_t _team, T *_dest, const T *_source, size_t _nelems), \
      (_team, _dest, _source, _nelems))

#define OXSHMEM_EXCHANGES(D, N, T, SUFFIX)                                             \
    OXSHMEM_COLLECTIVE(D, N, _collect##SUFFIX, T)                                      \
    OXSHMEM_COLLECTIVE(D, N, _fcollect##SUFFIX, T)                                     \
    OXSHMEM_COLLECTIVE(D, N, _alltoall##SUFFIX, T)                                     \
    D(int, N, _alltoalls##SUFFIX,                                                      \
      (shmem_team_t _team, T *_dest, const T *_source, ptrdiff_t _dst, ptrdiff_t _sst, \
       size_t _nelems),                                                                \
      (_team, _dest, _source, _dst, _sst, _nelems))                                    \
    D(int, N, _broadcast##SUFFIX,                                                      \
      (shmem_team_t _team, T *_dest, const T *_source, size_t _nelems, int _pe_root),  \
      (_team, _dest, _source, _nelems, _pe_root))

#define OXSHMEM_TYPED_EXCHANGES(D, N, T) OXSHMEM_EXCHANGES(D, N, T, )

#define OXSHMEM_LOGICAL_REDUCTIONS(D, N, T)  \
    OXSHMEM_COLLECTIVE(D, N, _and_reduce, T) \
    OXSHMEM_COLLECTIVE(D, N, _or_reduce, T)  \
    OXSHMEM_COLLECTIVE(D, N, _xor_reduce, T)

#define OXSHMEM_ORDERED_REDUCTIONS(D, N, T)  \
    OXSHMEM_COLLECTIVE(D, N, _max_reduce, T) \
    OXSHMEM_COLLECTIVE(D, N, _min_reduce, T)

#define OXSHMEM_ARITHMETIC_REDUCTIONS(D, N, T) \
    OXSHMEM_COLLECTIVE(D, N, _sum_reduce, T)   \
    OXSHMEM_COLLECTIVE(D, N, _prod_reduce, T)  \
    OXSHMEM_COLLECTIVE(D, N, _sum_inscan, T)   \
    OXSHMEM_COLLECTIVE(D, N, _sum_exscan, T)

OXSHMEM_ROUTINE(void, shmem_barrier_all, (void))
OXSHMEM_ROUTINE(void, shmem_sync_all, (void))
OXSHMEM_ROUTINE(int, shmem_team_sync, (shmem_team_t _team))

OXSHMEM_RMA_TYPES(OXSHMEM_TYPED_EXCHANGES, OXSHMEM_DECLARE)
OXSHMEM_EXCHANGES(OXSHMEM_DECLARE, , void, mem)
OXSHMEM_HOST_LOGICAL_TYPES(OXSHMEM_LOGICAL_REDUCTIONS, OXSHMEM_DECLARE)
OXSHMEM_RMA_TYPES(OXSHMEM_ORDERED_REDUCTIONS, OXSHMEM_DECLARE)
OXSHMEM_SUM_TYPES(OXSHMEM_ARITHMETIC_REDUCTIONS, OXSHMEM_DECLARE)
