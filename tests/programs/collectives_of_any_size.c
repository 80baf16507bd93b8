/* Each collective across the sizes where algorithms change, from every root, on odd teams. */
#include "support/collective.h"

static unsigned char *dest, *source;

static void run(shmem_team_t team, struct collective c, int in_place) {
    /* Bytes have no alignment to rely on. */
    c.dest = dest + (c.width == 1 ? c.count % 3 : 0);
    c.source = in_place ? c.dest : source + (c.width == 1 ? c.count % 5 : 0);
    clear_dest(&c);
    fill_source(&c);
    shmem_team_sync(team);
    CHECK(call(&c, team) == 0);
    verify(&c);
}

static void every_kind(shmem_team_t team, size_t width, size_t count) {
    for (int kind = 0; kind < KINDS; kind++) {
        struct collective c = on_team(team, kind, width, count);
        int is_large = count * width > 16 * KIB;
        /* For these the count is per PE, and a large total is what matters. */
        if (is_large && kind > BROADCAST && kind < SUM) c.count = count / c.size + 1;
        c.root = c.size / 2;
        run(team, c, 0);
        if (kind == BROADCAST || kind >= SUM) run(team, c, 1);
        for (c.root = 0; kind == BROADCAST && !is_large && c.root < c.size; c.root++) run(team, c, 0);
    }
}

static void every_size(shmem_team_t team) {
    static const size_t bytes[] = {0, 1, 7, 55, 56, 57, 65, 1021, 4099};
    static const size_t words[] = {0, 1, 6, 7, 8, 512, 4101};
    if (team == SHMEM_TEAM_INVALID) return;
    for (size_t i = 0; i < LENGTH(bytes); i++) every_kind(team, 1, bytes[i]);
    for (size_t i = 0; i < LENGTH(words); i++) every_kind(team, 8, words[i]);
}

static void nothing_needs_no_address(void) {
    for (int kind = 0; kind < KINDS; kind++) {
        struct collective c = on_team(SHMEM_TEAM_WORLD, kind, 8, 0);
        CHECK(call(&c, SHMEM_TEAM_WORLD) == 0);
    }
}

int main(void) {
    start();
    dest = allocate(4 * MIB);
    source = allocate(4 * MIB);
    shmem_team_t reversed = split(SHMEM_TEAM_WORLD, npes - 1, -1, npes);
    shmem_team_t even = split(SHMEM_TEAM_WORLD, 0, 2, (npes + 1) / 2);
    shmem_team_t other = npes > 1 ? split(reversed, npes % 2, 2, npes / 2) : SHMEM_TEAM_INVALID;

    every_size(SHMEM_TEAM_WORLD);
    every_size(reversed);
    /* The two halves work at the same time. */
    every_size(even);
    every_size(other);
    every_kind(SHMEM_TEAM_SHARED, 1, 57);
    every_kind(SHMEM_TEAM_WORLD, 1, 70001);
    every_kind(reversed, 8, MIB / 8 + 3);
    nothing_needs_no_address();
    return finish();
}
