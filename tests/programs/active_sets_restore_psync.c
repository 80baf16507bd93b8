/* The deprecated collectives, on subsets of the PEs: right answers, and pSync as it was. */
#include "support/collective.h"

static long psync[SHMEM_SYNC_SIZE], barrier_psync[SHMEM_BARRIER_SYNC_SIZE];
static unsigned char *dest, *source, *work;

struct set {
    int first, log_stride, size;
};
#define SET(set) (set).first, (set).log_stride, (set).size

static int rank_in(struct set set) {
    int distance = me - set.first, rank = distance >> set.log_stride;
    return distance >= 0 && rank << set.log_stride == distance && rank < set.size ? rank : -1;
}

#define CALL_SIZED(BITS, c, set)                                                                     \
    if (c.kind == BROADCAST) shmem_broadcast##BITS(dest, source, c.count, c.root, SET(set), psync);  \
    if (c.kind == COLLECT) shmem_collect##BITS(dest, source, count_of(&c, c.rank), SET(set), psync); \
    if (c.kind == FCOLLECT) shmem_fcollect##BITS(dest, source, c.count, SET(set), psync);            \
    if (c.kind == ALLTOALL) shmem_alltoall##BITS(dest, source, c.count, SET(set), psync);            \
    if (c.kind == ALLTOALLS) shmem_alltoalls##BITS(dest, source, DST, SST, c.count, SET(set), psync);

static void expect_restored(const long *array) {
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++) CHECK(array[i] == SHMEM_SYNC_VALUE);
}

static void run(struct set set, struct collective c) {
    clear_dest(&c);
    fill_source(&c);
    shmem_barrier(SET(set), barrier_psync);
    if (c.width == 4) {
        CALL_SIZED(32, c, set)
    } else {
        CALL_SIZED(64, c, set)
    }
    if (c.kind == SUM)
        shmem_long_sum_to_all((long *)dest, (long *)c.source, c.count, SET(set), (long *)work, psync);
    expect_restored(psync);
    verify(&c);
}

/* The same pSync serves one barrier or sync after another. */
static void barriers_complete_puts(struct set set, int rank) {
    static long words[2];
    int next = set.first + ((rank + 1) % set.size << set.log_stride);
    for (long i = 0, count = rounds(100); i < count; i++) {
        shmem_long_p(&words[i % 2], i, next);
        if (i < count / 2) {
            shmem_barrier(SET(set), barrier_psync);
        } else {
            shmem_quiet();
            shmem_sync(set.first, set.log_stride, set.size, psync);
        }
        CHECK(words[i % 2] == i);
    }
}

static void every_collective(struct set set) {
    static const size_t counts[] = {0, 1, 7, 15, 1501};
    int rank = rank_in(set);
    if (rank < 0) return;
    for (size_t i = 0; i < LENGTH(counts); i++) {
        for (int kind = BROADCAST; kind <= SUM; kind++) {
            struct collective c = {kind, rank, set.size, 0, 8, counts[i], i, dest, source, 1};
            for (c.root = 0; c.root < (kind == BROADCAST ? set.size : 1); c.root++) {
                struct collective variant = c;
                if (kind == SUM)
                    variant.source = dest;
                else
                    variant.width = 4;
                run(set, c);
                run(set, variant);
            }
        }
    }
    barriers_complete_puts(set, rank);
}

static void at_once(struct set one, struct set other) {
    every_collective(one);
    every_collective(other);
    shmem_barrier_all();
    expect_restored(psync);
    expect_restored(barrier_psync);
    shmem_barrier_all();
}

int main(void) {
    start();
    dest = allocate(npes * 64 * KIB);
    source = allocate(npes * 64 * KIB);
    work = allocate(64 * KIB);
    at_once((struct set){0, 0, npes}, (struct set){0, 0, 0});
    at_once((struct set){0, 1, (npes + 1) / 2}, (struct set){1, 1, npes / 2});
    at_once((struct set){0, 0, 1}, (struct set){1, 0, npes - 1});
    at_once((struct set){2, 2, (npes + 1) / 4}, (struct set){0, 0, 0});
    return finish();
}
