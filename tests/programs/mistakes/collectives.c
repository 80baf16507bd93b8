/* Collectives in which PE 1 does something else than the rest. */
#include "../support/mistake.h"

#define WORLD SHMEM_TEAM_WORLD

static long dest[8], source[8], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 8], psync[SHMEM_SYNC_SIZE];
static int differs;

static void routine(void) {
    if (differs)
        shmem_long_max_reduce(WORLD, dest, source, 1); // routine: one
    else
        shmem_long_sum_reduce(WORLD, dest, source, 1); // routine: rest
}

static void order(void) {
    if (differs) shmem_barrier_all(); // order: one
    shmem_long_broadcast(WORLD, dest, source, 1, 0); // order: rest
    if (!differs) shmem_barrier_all();
}

static void root(void) {
    shmem_long_broadcast(WORLD, dest, source, 1, differs ? 2 : 0); // root: call
}

static void count(void) {
    shmem_long_sum_reduce(WORLD, dest, source, differs ? 3 : 2); // count: call
}

static void count_in_active_set(void) {
    if (me < 2) shmem_long_sum_to_all(dest, source, differs ? 3 : 2, 0, 0, 2, work, psync);
}

static void team(void) {
    shmem_team_t copy = split(WORLD, 0, 1, npes);
    if (differs)
        shmem_team_sync(copy); // team: one
    else
        shmem_sync_all(); // team: rest
}

static void allocation(void) {
    CHECK(shmem_malloc(differs ? 100 : 200)); // allocation: call
}

static void freed_block(void) {
    void *first = allocate(8), *second = allocate(8);
    shmem_free(differs ? first : second); // freed_block: call
}

static void skipped_barrier(void) {
    if (!differs) shmem_barrier_all(); // skipped_barrier: rest
}

int main(int argc, char **argv) {
    int found = 0;
    choose(argc, argv);
    start();
    differs = wrong && me == 1;
    CASE(routine);
    CASE(order);
    CASE(root);
    CASE(count);
    CASE(count_in_active_set);
    CASE(team);
    CASE(allocation);
    CASE(freed_block);
    CASE(skipped_barrier);
    CHECK(found);
    return finish();
}
