/* Threads run collectives, and split and destroy teams, at the same time on different teams. */
#include "support/collective.h"
#include "support/threads.h"

enum { THREADS = 3 };
static shmem_team_t teams[THREADS];
static unsigned char *memory[THREADS];
static int count;

static void *work(void *number) {
    intptr_t i = (intptr_t)number;
    burst(teams[i], memory[i], count, i * 7919);
    for (int round = 0; round < 4; round++) {
        shmem_team_t child = split(teams[i], npes - 1, -1, npes);
        burst(child, memory[i], count / 10 + 1, i + round);
        shmem_team_destroy(child);
    }
    return NULL;
}

int main(void) {
    start_threaded();
    count = rounds(100);
    teams[0] = SHMEM_TEAM_WORLD;
    teams[1] = split(SHMEM_TEAM_WORLD, 0, 1, npes);
    teams[2] = split(SHMEM_TEAM_WORLD, npes - 1, -1, npes);
    for (int i = 0; i < THREADS; i++) memory[i] = allocate((count + 1) * BURST_SLOT(npes));
    in_threads(THREADS, work);
    return finish();
}
