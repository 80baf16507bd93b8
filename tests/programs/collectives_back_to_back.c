/* Hundreds of different collectives with no barrier between them, while one PE lags. */
#include "support/collective.h"

int main(void) {
    start();
    int count = rounds(400);
    unsigned char *memory = allocate((count + 1) * BURST_SLOT(npes));
    burst(SHMEM_TEAM_WORLD, memory, count, 1);

    /* A new team may inherit the flags of one just destroyed. */
    for (int size = npes; size > 0; size--) {
        shmem_team_t team = split(SHMEM_TEAM_WORLD, npes - 1, -1, size);
        if (team != SHMEM_TEAM_INVALID) burst(team, memory, count / 8 + size % 2, size);
        shmem_team_destroy(team);
    }
    return finish();
}
