/*
 * The C11 generic names.
 *
 * They choose by the types of the first two arguments, not by counting arguments, so any later one
 * may be a compound literal with commas in it. Each argument is evaluated once, and a type that
 * the standard does not list is a compile-time error.
 */

#define OXSHMEM_FIRST(first, ...) (first)
#define OXSHMEM_SECOND(first, second, ...) (second)

#define OXSHMEM_CASE(OP, N, T) , T: shmem##N##OP
#define OXSHMEM_CTX_CASE(OP, N, T) , T: shmem_ctx##N##OP

/* Dereferencing drops the qualifiers, so one case serves T and const T. */
#define OXSHMEM_BY_FIRST(TYPES, OP, ...) \
    _Generic(*OXSHMEM_FIRST(__VA_ARGS__, ) TYPES(OXSHMEM_CASE, OP))(__VA_ARGS__)
#define OXSHMEM_BY_SECOND(TYPES, OP, ...) \
    _Generic(*OXSHMEM_SECOND(__VA_ARGS__, ) TYPES(OXSHMEM_CASE, OP))(__VA_ARGS__)

#define OXSHMEM_IF_CTX(with, without, ...) \
    _Generic(OXSHMEM_FIRST(__VA_ARGS__, ), shmem_ctx_t: with, default: without)
#define OXSHMEM_ELEMENT(...) \
    *OXSHMEM_IF_CTX(OXSHMEM_SECOND(__VA_ARGS__, ), OXSHMEM_FIRST(__VA_ARGS__, ), __VA_ARGS__)
#define OXSHMEM_AFTER_CTX(TYPES, OP, ...)                                              \
    OXSHMEM_IF_CTX(_Generic(OXSHMEM_ELEMENT(__VA_ARGS__) TYPES(OXSHMEM_CTX_CASE, OP)), \
                   _Generic(OXSHMEM_ELEMENT(__VA_ARGS__) TYPES(OXSHMEM_CASE, OP)),     \
                   __VA_ARGS__)(__VA_ARGS__)

#define shmem_put(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _put, __VA_ARGS__)
#define shmem_get(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _get, __VA_ARGS__)
#define shmem_put_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _put_nbi, __VA_ARGS__)
#define shmem_get_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _get_nbi, __VA_ARGS__)
#define shmem_put_signal(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _put_signal_nbi, __VA_ARGS__)
#define shmem_iput(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _iput, __VA_ARGS__)
#define shmem_iget(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _iget, __VA_ARGS__)
#define shmem_ibput(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _ibput, __VA_ARGS__)
#define shmem_ibget(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _ibget, __VA_ARGS__)
#define shmem_p(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _p, __VA_ARGS__)
#define shmem_g(...) OXSHMEM_AFTER_CTX(OXSHMEM_RMA_GENERIC, _g, __VA_ARGS__)
#define shmem_signal_add(...) \
    OXSHMEM_IF_CTX(shmem_ctx_signal_add, shmem_signal_add, __VA_ARGS__)(__VA_ARGS__)
#define shmem_signal_set(...) \
    OXSHMEM_IF_CTX(shmem_ctx_signal_set, shmem_signal_set, __VA_ARGS__)(__VA_ARGS__)

#define shmem_atomic_add(...) OXSHMEM_AFTER_CTX(OXSHMEM_AMO_GENERIC, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) OXSHMEM_AFTER_CTX(OXSHMEM_AMO_GENERIC, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_AMO_GENERIC, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_inc(...) OXSHMEM_AFTER_CTX(OXSHMEM_AMO_GENERIC, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) OXSHMEM_AFTER_CTX(OXSHMEM_AMO_GENERIC, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_AMO_GENERIC, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) OXSHMEM_AFTER_CTX(OXSHMEM_AMO_GENERIC, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_AMO_GENERIC, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_fetch(...) OXSHMEM_AFTER_CTX(OXSHMEM_EXTENDED_GENERIC, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_EXTENDED_GENERIC, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_set(...) OXSHMEM_AFTER_CTX(OXSHMEM_EXTENDED_GENERIC, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) OXSHMEM_AFTER_CTX(OXSHMEM_EXTENDED_GENERIC, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_EXTENDED_GENERIC, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) OXSHMEM_AFTER_CTX(OXSHMEM_BITWISE_GENERIC, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) OXSHMEM_AFTER_CTX(OXSHMEM_BITWISE_GENERIC, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_BITWISE_GENERIC, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) OXSHMEM_AFTER_CTX(OXSHMEM_BITWISE_GENERIC, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) OXSHMEM_AFTER_CTX(OXSHMEM_BITWISE_GENERIC, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_BITWISE_GENERIC, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) OXSHMEM_AFTER_CTX(OXSHMEM_BITWISE_GENERIC, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) OXSHMEM_AFTER_CTX(OXSHMEM_BITWISE_GENERIC, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) OXSHMEM_AFTER_CTX(OXSHMEM_BITWISE_GENERIC, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _wait_until, __VA_ARGS__)
#define shmem_test(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _test, __VA_ARGS__)
#define shmem_wait_until_all(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test_all(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _test_all, __VA_ARGS__)
#define shmem_test_all_vector(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _test_all_vector, __VA_ARGS__)
#define shmem_test_any(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _test_any, __VA_ARGS__)
#define shmem_test_any_vector(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _test_any_vector, __VA_ARGS__)
#define shmem_test_some(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _test_some, __VA_ARGS__)
#define shmem_test_some_vector(...) OXSHMEM_BY_FIRST(OXSHMEM_P2P_GENERIC, _test_some_vector, __VA_ARGS__)

/* A team, or a deprecated active set. */
#define shmem_sync(...)                                                   \
    _Generic(OXSHMEM_FIRST(__VA_ARGS__, ), shmem_team_t: shmem_team_sync, \
             default: shmem_sync)(__VA_ARGS__)
#define shmem_broadcast(...) OXSHMEM_BY_SECOND(OXSHMEM_RMA_GENERIC, _broadcast, __VA_ARGS__)
#define shmem_collect(...) OXSHMEM_BY_SECOND(OXSHMEM_RMA_GENERIC, _collect, __VA_ARGS__)
#define shmem_fcollect(...) OXSHMEM_BY_SECOND(OXSHMEM_RMA_GENERIC, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) OXSHMEM_BY_SECOND(OXSHMEM_RMA_GENERIC, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) OXSHMEM_BY_SECOND(OXSHMEM_RMA_GENERIC, _alltoalls, __VA_ARGS__)
#define shmem_max_reduce(...) OXSHMEM_BY_SECOND(OXSHMEM_RMA_GENERIC, _max_reduce, __VA_ARGS__)
#define shmem_min_reduce(...) OXSHMEM_BY_SECOND(OXSHMEM_RMA_GENERIC, _min_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) OXSHMEM_BY_SECOND(OXSHMEM_LOGICAL_GENERIC, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) OXSHMEM_BY_SECOND(OXSHMEM_LOGICAL_GENERIC, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) OXSHMEM_BY_SECOND(OXSHMEM_LOGICAL_GENERIC, _xor_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) OXSHMEM_BY_SECOND(OXSHMEM_SUM_GENERIC, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) OXSHMEM_BY_SECOND(OXSHMEM_SUM_GENERIC, _prod_reduce, __VA_ARGS__)
#define shmem_sum_inscan(...) OXSHMEM_BY_SECOND(OXSHMEM_SUM_GENERIC, _sum_inscan, __VA_ARGS__)
#define shmem_sum_exscan(...) OXSHMEM_BY_SECOND(OXSHMEM_SUM_GENERIC, _sum_exscan, __VA_ARGS__)

/* Deprecated. */
#define shmem_cswap(...) OXSHMEM_BY_FIRST(OXSHMEM_AMO_GENERIC, _cswap, __VA_ARGS__)
#define shmem_finc(...) OXSHMEM_BY_FIRST(OXSHMEM_AMO_GENERIC, _finc, __VA_ARGS__)
#define shmem_inc(...) OXSHMEM_BY_FIRST(OXSHMEM_AMO_GENERIC, _inc, __VA_ARGS__)
#define shmem_fadd(...) OXSHMEM_BY_FIRST(OXSHMEM_AMO_GENERIC, _fadd, __VA_ARGS__)
#define shmem_add(...) OXSHMEM_BY_FIRST(OXSHMEM_AMO_GENERIC, _add, __VA_ARGS__)
#define shmem_fetch(...) OXSHMEM_BY_FIRST(OXSHMEM_EXTENDED_GENERIC, _fetch, __VA_ARGS__)
#define shmem_set(...) OXSHMEM_BY_FIRST(OXSHMEM_EXTENDED_GENERIC, _set, __VA_ARGS__)
#define shmem_swap(...) OXSHMEM_BY_FIRST(OXSHMEM_EXTENDED_GENERIC, _swap, __VA_ARGS__)
