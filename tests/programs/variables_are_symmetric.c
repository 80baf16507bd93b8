/* Global, static and constant variables, however the program is linked. */
#include "support/test.h"

long initialised = 41;
long zeroed;
long written_early;
static const long constants[] = {2, 3, 5, 7};
/* In a position-independent program this is relocated, and so is in another segment. */
static const struct {
    const long *pointer;
    long value;
} relocated = {constants, 11};

static long *function_static(void) {
    static long variable = -4;
    return &variable;
}

static void put_get_add(long *variable, long first) {
    CHECK(shmem_long_g(variable, right) == first);
    shmem_barrier_all();
    shmem_long_p(variable, 100 + me, right);
    shmem_fence();
    shmem_long_atomic_add(variable, 1000, right);
    shmem_barrier_all();
    CHECK(*variable == 1100 + left);
    CHECK(shmem_long_g(variable, right) == 1100 + me);
}

static void constants_are_sources(void) {
    static long dest[4];
    long local[4];
    shmem_long_get(local, constants, 4, right);
    CHECK(memcmp(local, constants, sizeof local) == 0);
    shmem_long_iget(local, constants, 1, 2, 2, right);
    CHECK(local[1] == 5 && shmem_long_g(&relocated.value, right) == 11);
    CHECK(shmem_long_atomic_fetch(&constants[3], right) == 7);
    shmem_long_atomic_fetch_nbi(local, &constants[1], right);
    shmem_quiet();
    CHECK(local[0] == 3);
    CHECK(shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, constants, 4, 0) == 0 && dest[3] == 7);
    shmem_barrier_all();
    CHECK(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, constants, 4) == 0 && dest[3] == 7 * npes);
}

int main(void) {
    written_early = 17;
    start();
    put_get_add(&initialised, 41);
    put_get_add(&zeroed, 0);
    put_get_add(&written_early, 17);
    put_get_add(function_static(), -4);
    constants_are_sources();
    shmem_finalize();
    CHECK(*(volatile long *)&initialised == 1100 + left);
    return passed();
}
