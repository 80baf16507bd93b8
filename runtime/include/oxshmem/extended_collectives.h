/* The collectives of shmemx.h, which describes them. */

#define OXSHMEM_DECLARE_X(result, N, OP, parameters, arguments) \
    OXSHMEM_NOPLT result shmemx##N##OP parameters;

#define OXSHMEM_UNEVEN(D, N, T, SUFFIX)                                                          \
    D(int, N, _collectv##SUFFIX,                                                                 \
      (shmem_team_t _team, T *_dest, const T *_source, const size_t *_counts), ())               \
    D(int, N, _alltoallv##SUFFIX,                                                                \
      (shmem_team_t _team, T *_dest, const size_t *_dest_counts, const size_t *_dest_offsets,    \
       const T *_source, const size_t *_source_counts, const size_t *_source_offsets), ())
#define OXSHMEM_TYPED_UNEVEN(D, N, T) OXSHMEM_UNEVEN(D, N, T, )

#define OXSHMEM_LOGICAL_SCATTERS(D, N, T)            \
    OXSHMEM_COLLECTIVE(D, N, _and_reduce_scatter, T) \
    OXSHMEM_COLLECTIVE(D, N, _or_reduce_scatter, T)  \
    OXSHMEM_COLLECTIVE(D, N, _xor_reduce_scatter, T)

#define OXSHMEM_ORDERED_SCATTERS(D, N, T)            \
    OXSHMEM_COLLECTIVE(D, N, _max_reduce_scatter, T) \
    OXSHMEM_COLLECTIVE(D, N, _min_reduce_scatter, T)

#define OXSHMEM_ARITHMETIC_SCATTERS(D, N, T)         \
    OXSHMEM_COLLECTIVE(D, N, _sum_reduce_scatter, T) \
    OXSHMEM_COLLECTIVE(D, N, _prod_reduce_scatter, T)

/* Compilers differ in their names for these, so their buffers are untyped. */
#define OXSHMEM_HALF_TYPES(X, A) X(A, _half, void) X(A, _bfloat16, void)

OXSHMEM_RMA_TYPES(OXSHMEM_TYPED_UNEVEN, OXSHMEM_DECLARE_X)
OXSHMEM_UNEVEN(OXSHMEM_DECLARE_X, , void, mem)
OXSHMEM_HOST_LOGICAL_TYPES(OXSHMEM_LOGICAL_SCATTERS, OXSHMEM_DECLARE_X)
OXSHMEM_RMA_TYPES(OXSHMEM_ORDERED_SCATTERS, OXSHMEM_DECLARE_X)
OXSHMEM_SUM_TYPES(OXSHMEM_ARITHMETIC_SCATTERS, OXSHMEM_DECLARE_X)
OXSHMEM_HALF_TYPES(OXSHMEM_ORDERED_REDUCTIONS, OXSHMEM_DECLARE_X)
OXSHMEM_HALF_TYPES(OXSHMEM_ARITHMETIC_REDUCTIONS, OXSHMEM_DECLARE_X)
OXSHMEM_HALF_TYPES(OXSHMEM_ORDERED_SCATTERS, OXSHMEM_DECLARE_X)
OXSHMEM_HALF_TYPES(OXSHMEM_ARITHMETIC_SCATTERS, OXSHMEM_DECLARE_X)
