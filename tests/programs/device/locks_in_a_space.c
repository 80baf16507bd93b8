/* A lock in a space excludes as one on the heap does, also where only some PEs have the space. */
#include "../support/kinds.h"

static void count_under_a_lock(shmem_team_t team, shmemx_kind_t kind) {
    shmemx_space_t space = new_space(team, kind, MIB);
    long *lock = zeros_in(space, sizeof *lock), *count = zeros_in(space, sizeof *count);
    int home = shmem_team_translate_pe(team, 0, SHMEM_TEAM_WORLD), turns = rounds(500);
    for (int turn = 0; turn < turns; turn++) {
        if (turn % 4 || shmem_test_lock(lock)) shmem_set_lock(lock);
        shmem_long_p(count, shmem_long_g(count, home) + 1, home);
        shmem_clear_lock(lock);
    }
    shmem_team_sync(team);
    CHECK(shmem_long_g(count, home) == turns * shmem_team_n_pes(team));

    if (me == home) shmem_set_lock(lock);
    shmem_team_sync(team);
    if (me != home) CHECK(shmem_test_lock(lock) == 1);
    shmem_team_sync(team);
    if (me == home) shmem_clear_lock(lock);
    OK(shmemx_space_destroy(space));
}

int main(void) {
    start();
    shmemx_kind_t kind = own_kind();
    count_under_a_lock(SHMEM_TEAM_WORLD, kind);
    if (npes > 1) {
        shmem_team_t without_first = split(SHMEM_TEAM_WORLD, 1, 1, npes - 1);
        if (me > 0) count_under_a_lock(without_first, kind);
    }
    return finish();
}
