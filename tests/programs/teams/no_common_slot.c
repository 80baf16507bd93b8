/* usage: no_common_slot MAX_TEAMS
 * Each PE fills up with teams of itself, and then destroys others than its neighbours do. */
#include "../support/collective.h"

enum { MOST = 64, STEPS = 40 };

static void use(shmem_team_t team, unsigned char *memory) {
    static long own[MOST], all[MOST * MOST];
    int size = shmem_team_n_pes(team), index = shmem_team_my_pe(team), at = 0;
    burst(team, memory, STEPS, size);
    /* Unequal blocks, whose places are worked out in the team's own storage. */
    for (int i = 0; i <= index; i++) own[i] = index;
    CHECK(shmem_long_collect(team, all, own, index + 1) == 0);
    for (int member = 0; member < size; member++)
        for (int i = 0; i <= member; i++) CHECK(all[at++] == member);
    shmem_barrier_all();
}

int main(int argc, char **argv) {
    shmem_team_t alone[MOST], team, row, column;
    start();
    CHECK(argc == 2);
    int count = atoi(argv[1]) - 2;
    CHECK(count <= MOST && count >= 3 * npes);
    unsigned char *memory = allocate((STEPS + 1) * BURST_SLOT(npes));
    for (int i = 0; i < count; i++)
        for (int pe = 0; pe < npes; pe++) {
            team = split(SHMEM_TEAM_WORLD, pe, 1, 1);
            if (pe == me) alone[i] = team;
        }
    for (int i = 0; i < 3; i++) shmem_team_destroy(alone[i * npes + me]);

    for (int round = 0; round < 2; round++) {
        shmem_team_t parent = split(SHMEM_TEAM_WORLD, npes - 1, -1, npes);
        use(parent, memory);
        CHECK(shmem_team_split_2d(parent, 2, NULL, 0, &row, NULL, 0, &column) == 0);
        use(row, memory);
        use(column, memory);
        CHECK(shmem_team_split_strided(parent, 0, 1, npes, NULL, 0, &team) != 0);
        shmem_team_destroy(row);
        shmem_team_destroy(column);
        shmem_team_destroy(parent);
    }
    return finish();
}
