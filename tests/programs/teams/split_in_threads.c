/* Threads split their own teams at once, and on neighbouring PEs they set out in opposite orders. */
#include "../support/threads.h"

enum { THREADS = 3 };
static shmem_team_t parents[THREADS];
static pthread_barrier_t line;
static long ones[THREADS], sums[THREADS];

static void *work(void *number) {
    intptr_t own = (intptr_t)number;
    for (int round = rounds(400); round > 0; round--) {
        pthread_barrier_wait(&line);
        usleep(100 * (me % 2 ? own : THREADS - 1 - own));
        shmem_team_t child = split(parents[own], 0, 1, npes);
        ones[own] = round + own;
        CHECK(shmem_long_sum_reduce(child, &sums[own], &ones[own], 1) == 0);
        CHECK(sums[own] == npes * (round + own));
        /* So every PE is at its limit, and none beyond it. */
        pthread_barrier_wait(&line);
        shmem_team_destroy(child);
    }
    return NULL;
}

int main(void) {
    start_threaded();
    CHECK(pthread_barrier_init(&line, NULL, THREADS) == 0);
    for (int i = 0; i < THREADS; i++) parents[i] = split(SHMEM_TEAM_WORLD, 0, 1, npes);
    in_threads(THREADS, work);
    return finish();
}
