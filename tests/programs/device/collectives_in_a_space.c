/* Each collective, with its source and its destination in a space or in the heap. */
#include "../support/kinds.h"

#define MOST 5000

static long *scratch;

static long value(int pe, size_t at) { return (long)(noise(pe, at) % 1000); }

static void give(long *source, int pe, size_t count) {
    for (size_t at = 0; at < count; at++)
        scratch[at] = value(pe, at);
    OK(shmemx_memcpy(source, scratch, count * sizeof(long)));
}

static const long *result(const long *dest, size_t count) {
    OK(shmemx_memcpy(scratch, dest, count * sizeof(long)));
    return scratch;
}

/* The result is the sum over the first members. */
static void check_sum(const long *dest, size_t count, int members) {
    const long *found = result(dest, count);
    for (size_t at = 0; at < count; at++) {
        long sum = 0;
        for (int pe = 0; pe < members; pe++)
            sum += value(pe, at);
        CHECK(found[at] == sum);
    }
}

static void run_all(shmem_team_t team, long *dest, long *source, size_t count) {
    int own = shmem_team_my_pe(team), size = shmem_team_n_pes(team);
    const long *found;
    give(source, own, count * size);

    CHECK(shmem_long_broadcast(team, dest, source, count, size - 1) == 0);
    found = result(dest, count);
    for (size_t at = 0; at < count; at++)
        CHECK(found[at] == value(size - 1, at));

    CHECK(shmem_long_fcollect(team, dest, source, count) == 0);
    found = result(dest, count * size);
    for (size_t at = 0; at < count * size; at++)
        CHECK(found[at] == value(at / count, at % count));

    CHECK(shmem_long_collect(team, dest, source, own % 2 ? 0 : count) == 0);
    found = result(dest, count * size);
    for (size_t at = 0; at < count * ((size + 1) / 2); at++)
        CHECK(found[at] == value(at / count * 2, at % count));

    CHECK(shmem_long_alltoall(team, dest, source, count) == 0);
    found = result(dest, count * size);
    for (size_t at = 0; at < count * size; at++)
        CHECK(found[at] == value(at / count, own * count + at % count));

    CHECK(shmem_long_alltoalls(team, dest, source, 2, 1, 1) == 0);
    for (int pe = 0; pe < size; pe++)
        CHECK(peek(dest + 2 * pe) == value(pe, own));

    CHECK(shmem_long_sum_reduce(team, dest, source, count) == 0);
    check_sum(dest, count, size);
    CHECK(shmem_long_sum_inscan(team, dest, source, count) == 0);
    check_sum(dest, count, own + 1);
    CHECK(shmem_long_sum_exscan(team, dest, source, count) == 0);
    check_sum(dest, count, own);

    give(dest, own, count);
    CHECK(shmem_long_sum_reduce(team, dest, dest, count) == 0);
    check_sum(dest, count, size);
    poke(dest, 5 + own);
    CHECK(shmem_long_min_reduce(team, dest, dest, 1) == 0);
    CHECK(peek(dest) == 5);
    shmem_team_sync(team);
}

int main(void) {
    start();
    size_t room = MOST * npes * sizeof(long);
    shmemx_kind_t kind = own_kind();
    long *heap = allocate(room);
    scratch = malloc(room);
    shmem_team_t teams[] = {SHMEM_TEAM_WORLD, split(SHMEM_TEAM_WORLD, npes - 1, -2, (npes + 1) / 2)};

    for (size_t at = 0; at < LENGTH(teams) && teams[at] != SHMEM_TEAM_INVALID; at++) {
        shmemx_space_t space = new_space(teams[at], kind, 3 * room);
        long *one = zeros_in(space, room), *other = zeros_in(space, room);
        run_all(teams[at], one, other, 1);
        run_all(teams[at], one, other, MOST);
        run_all(teams[at], heap, other, 100);
        run_all(teams[at], one, heap, 100);
        OK(shmemx_space_destroy(space));
    }
    return finish();
}
