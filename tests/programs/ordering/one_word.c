/* usage: one_word counter|signal|lock
 *
 * Every PE updates one word of PE 0. Those on its node go on for as long as the others do, however
 * much faster they are. */
#include "../support/test.h"

enum { UPDATES = 200 };

static long lock, inside, payload, distant_pes_done;
static uint64_t word;

static void update(const char *way) {
    if (strcmp(way, "counter") == 0) {
        shmem_uint64_atomic_fetch_inc(&word, 0);
    } else if (strcmp(way, "signal") == 0) {
        shmem_long_put_signal(&payload, &(long){me}, 1, &word, 1, SHMEM_SIGNAL_ADD, 0);
        shmem_quiet();
    } else {
        shmem_set_lock(&lock);
        CHECK(shmem_long_g(&inside, 0) == 0);
        shmem_long_p(&inside, 1, 0);
        shmem_uint64_p(&word, shmem_uint64_g(&word, 0) + 1, 0);
        shmem_quiet();
        shmem_long_p(&inside, 0, 0);
        shmem_clear_lock(&lock);
    }
}

int main(int argc, char **argv) {
    static uint64_t updates, all_updates;
    static long distant_pes, is_distant;
    start();
    CHECK(argc == 2);
    is_distant = !shmem_ptr(&word, 0);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &distant_pes, &is_distant, 1);
    CHECK(distant_pes > 0 && distant_pes < npes - 1);

    do {
        update(argv[1]);
        updates++;
        if (!is_distant) usleep(20);
    } while (is_distant ? updates < UPDATES : shmem_long_g(&distant_pes_done, 0) < distant_pes);
    if (is_distant) shmem_long_atomic_inc(&distant_pes_done, 0);

    shmem_barrier_all();
    shmem_uint64_sum_reduce(SHMEM_TEAM_WORLD, &all_updates, &updates, 1);
    if (me == 0) CHECK(word == all_updates);
    return finish();
}
