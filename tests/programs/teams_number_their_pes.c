/* Splitting, numbering, translating and destroying teams. */
#include "support/test.h"

/* Checks a team against the world PEs it should hold, then destroys it. */
static void expect_members(shmem_team_t team, int first, int stride, int size) {
    static int mine, members[64];
    int rank = -1;
    for (int i = 0; i < size; i++)
        if (first + i * stride == me) rank = i;
    CHECK((team == SHMEM_TEAM_INVALID) == (rank < 0));
    CHECK(shmem_team_my_pe(team) == rank);
    CHECK(shmem_team_n_pes(team) == (rank < 0 ? -1 : size));
    CHECK(shmem_team_translate_pe(SHMEM_TEAM_WORLD, me, team) == rank);
    if (rank >= 0) {
        mine = me;
        shmem_team_sync(team);
        CHECK(shmem_int_fcollect(team, members, &mine, 1) == 0);
        for (int i = 0; i < size; i++) {
            CHECK(members[i] == first + i * stride);
            CHECK(shmem_team_translate_pe(team, i, SHMEM_TEAM_WORLD) == members[i]);
        }
        int outsiders = 0;
        for (int pe = 0; pe < npes; pe++)
            outsiders += shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, team) == -1;
        CHECK(outsiders == npes - size);
        CHECK(shmem_team_translate_pe(team, size, SHMEM_TEAM_WORLD) == -1);
    }
    shmem_team_destroy(team);
}

static void expect_refusal(shmem_team_t parent, int first, int stride, int size) {
    shmem_team_t team = SHMEM_TEAM_WORLD;
    CHECK(shmem_team_split_strided(parent, first, stride, size, NULL, 0, &team) != 0);
    CHECK(team == SHMEM_TEAM_INVALID);
}

static void every_triplet(void) {
    for (int first = -1; first <= npes; first++) {
        for (int stride = -3; stride <= 3; stride++) {
            for (int size = 0; size <= (stride ? npes + 1 : 1); size++) {
                int last = first + stride * (size - 1);
                if (size > 0 && first >= 0 && first < npes && last >= 0 && last < npes)
                    expect_members(split(SHMEM_TEAM_WORLD, first, stride, size), first, stride, size);
                else
                    expect_refusal(SHMEM_TEAM_WORLD, first, stride, size);
            }
        }
    }
    expect_refusal(SHMEM_TEAM_WORLD, 0, 1 << 30, 5);
    expect_refusal(SHMEM_TEAM_INVALID, 0, 1, 1);
}

static void every_grid(void) {
    for (int xrange = 1; xrange <= npes + 1; xrange++) {
        shmem_team_t row, column;
        CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, xrange, NULL, 0, &row, NULL, 0, &column) == 0);
        int x = me % xrange, rest = npes - (me - x);
        expect_members(row, me - x, 1, rest < xrange ? rest : xrange);
        expect_members(column, x, xrange, (npes - x + xrange - 1) / xrange);
    }
}

static void a_child_outlives_its_parent(void) {
    shmem_team_t reversed = split(SHMEM_TEAM_WORLD, npes - 1, -1, npes);
    shmem_team_t child = split(reversed, 0, 2, (npes + 1) / 2);
    shmem_team_destroy(reversed);
    expect_members(child, npes - 1, -2, (npes + 1) / 2);
}

static void configuration_is_kept(void) {
    shmem_team_config_t config = {.num_contexts = 3}, found = {0};
    shmem_team_t team;
    CHECK(!shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, &config, SHMEM_TEAM_NUM_CONTEXTS, &team));
    CHECK(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &found) == 0);
    CHECK(found.num_contexts == 3);
    CHECK(shmem_team_get_config(team, 0, NULL) == 0);
    CHECK(shmem_team_get_config(SHMEM_TEAM_INVALID, SHMEM_TEAM_NUM_CONTEXTS, &found) != 0);
    shmem_team_destroy(team);
}

int main(void) {
    start();
    every_triplet();
    every_grid();
    a_child_outlives_its_parent();
    configuration_is_kept();
    /* Destroyed teams give their resources back. */
    for (int i = rounds(1500); i > 0; i--) shmem_team_destroy(split(SHMEM_TEAM_WORLD, 0, 1, npes));
    return finish();
}
