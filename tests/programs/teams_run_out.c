/* When one PE can join no more teams, a split fails on all PEs, and works again after a destroy. */
#include "support/test.h"

int main(void) {
    static int made, fewest, most;
    shmem_team_t team, last = SHMEM_TEAM_INVALID;
    start();
    while (shmem_team_split_strided(SHMEM_TEAM_WORLD, npes - 1, 1, 1, NULL, 0, &team) == 0) {
        last = team;
        CHECK(++made < 100);
    }
    CHECK(team == SHMEM_TEAM_INVALID);
    shmem_int_min_reduce(SHMEM_TEAM_WORLD, &fewest, &made, 1);
    shmem_int_max_reduce(SHMEM_TEAM_WORLD, &most, &made, 1);
    CHECK(fewest > 0 && fewest == most);

    shmem_team_destroy(last);
    CHECK(shmem_team_sync(split(SHMEM_TEAM_WORLD, 0, 1, npes)) == 0);
    return finish();
}
