/* A thousand teams, and more active sets than a PE keeps teams for, all work and can be reused. */
#include "../support/collective.h"

enum { TEAMS = 1000, SYNCS = 300 };

static long syncs[SYNCS][SHMEM_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE], value, sums[2];

int main(void) {
    static shmem_team_t teams[TEAMS];
    /* With threads, each pSync is an active set of its own. */
    start_threaded();
    unsigned char *memory = allocate(41 * BURST_SLOT(npes));
    for (int life = 0; life < 2; life++) {
        for (int i = 0; i < TEAMS; i++) teams[i] = split(SHMEM_TEAM_WORLD, 0, 1, npes);
        burst(teams[TEAMS - 1], memory, 40, life);
        burst(teams[4], memory, 40, life + 2);
        for (int i = life ? TEAMS : 0; i < TEAMS; i++) shmem_team_destroy(teams[i]);
    }
    for (int turn = 0; turn < 2 * SYNCS; turn++) {
        value = turn + me;
        shmem_long_sum_to_all(&sums[turn % 2], &value, 1, 0, 0, npes, work, syncs[turn % SYNCS]);
        CHECK(sums[turn % 2] == turn * npes + npes * (npes - 1) / 2);
    }
    shmem_barrier_all();
    for (int i = 0; i < SYNCS * SHMEM_SYNC_SIZE; i++) CHECK(syncs[i / SHMEM_SYNC_SIZE][i % SHMEM_SYNC_SIZE] == SHMEM_SYNC_VALUE);
    return finish();
}
