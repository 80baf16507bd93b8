/*
 * Calls the routine argv[1] wrongly, on PE 1 or, given an argv[3], on every PE. argv[2] is a PE
 * number to use, or says which address is not symmetric; that address is printed.
 */
#include "support/test.h"

#define ROUTINE(name, ...) \
    if (strcmp(routine, #name) == 0) (void)(name)(__VA_ARGS__)

static long good[64], local[64], psync[SHMEM_SYNC_SIZE];
static uint64_t flag;

static void point_to_point(const char *routine, long *address, int pe) {
    ROUTINE(shmem_long_p, address, 1, pe);
    ROUTINE(shmem_long_g, address, pe);
    ROUTINE(shmem_longdouble_p, (long double *)address, 1, pe);
    ROUTINE(shmem_putmem, address, local, 8, pe);
    ROUTINE(shmem_get64, local, address, 1, pe);
    ROUTINE(shmem_long_put_nbi, address, local, 1, pe);
    ROUTINE(shmem_ctx_long_get_nbi, SHMEM_CTX_DEFAULT, local, address, 1, pe);
    ROUTINE(shmem_long_iput, address, local, 2, 1, 2, pe);
    ROUTINE(shmem_long_ibget, local, address, 2, 2, 1, 2, pe);
    ROUTINE(shmem_long_put_signal, address, local, 1, &flag, 1, SHMEM_SIGNAL_SET, pe);
    ROUTINE(shmem_putmem_signal_nbi, good, local, 8, (uint64_t *)address, 1, SHMEM_SIGNAL_SET, pe);
    ROUTINE(shmem_signal_add, (uint64_t *)address, 1, pe);
    ROUTINE(shmem_long_atomic_fetch_add, address, 1, pe);
    ROUTINE(shmem_ctx_int_atomic_set, SHMEM_CTX_DEFAULT, (int *)address, 1, pe);
    ROUTINE(shmem_long_atomic_compare_swap_nbi, local, address, 0, 1, pe);
    ROUTINE(shmem_long_finc, address, pe);
    ROUTINE(shmem_pe_quiet, &pe, 1);
    ROUTINE(shmem_long_wait_until, address, SHMEM_CMP_EQ, 1);
    ROUTINE(shmem_long_test_any, address, 2, NULL, SHMEM_CMP_EQ, 1);
    ROUTINE(shmem_signal_wait_until, (uint64_t *)address, SHMEM_CMP_EQ, 1);
    ROUTINE(shmem_set_lock, address);
    ROUTINE(shmem_test_lock, address);
}

static void collective(const char *routine, long *address, int pe, void *block) {
    ROUTINE(shmem_long_broadcast, SHMEM_TEAM_WORLD, address, good + 32, 1, pe);
    ROUTINE(shmem_long_collect, SHMEM_TEAM_WORLD, address, good + 32, 1);
    ROUTINE(shmem_fcollectmem, SHMEM_TEAM_WORLD, address, good + 32, 8);
    ROUTINE(shmem_long_alltoall, SHMEM_TEAM_WORLD, good + 32, address, 1);
    ROUTINE(shmem_long_sum_reduce, SHMEM_TEAM_WORLD, good + 32, address, 1);
    ROUTINE(shmem_long_sum_inscan, SHMEM_TEAM_WORLD, address, good + 32, 1);
    ROUTINE(shmem_broadcast64, address, good + 32, 1, pe, 0, 0, npes, psync);
    ROUTINE(shmem_barrier, pe, 0, npes, address);
    ROUTINE(shmem_free, block);
    ROUTINE(shmem_realloc, block, 64);
}

int main(int argc, char **argv) {
    _Alignas(16) long on_stack[64] = {0};
    start();
    void *block = allocate(8);
    long *address = good;
    int pe = 0;
    if (me == 1 || argc > 3) {
        if (strcmp(argv[2], "stack") == 0) block = address = on_stack;
        if (strcmp(argv[2], "malloc") == 0) block = address = calloc(64, sizeof(long));
        if (strcmp(argv[2], "null") == 0) address = NULL;
        pe = atoi(argv[2]);
        printf("0x%lx\n", (unsigned long)address);
        fflush(stdout);
        point_to_point(argv[1], address, pe);
    }
    collective(argv[1], address, pe, block);
    shmem_barrier_all();
    return finish();
}
