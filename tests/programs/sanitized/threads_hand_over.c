/* usage: threads_hand_over right | racy | global_exit
 * A PE's two threads take turns at private data, in an order that only OpenSHMEM gives them. */
#include "../support/threads.h"

static const char *mode;
static long turn, data[2][32], private_count;

static void *take_turns(void *number) {
    long own = (intptr_t)number;
    for (long round = own; round < 40; round += 2) {
        if (round % 4 < 2) shmem_long_wait_until(&turn, SHMEM_CMP_EQ, round);
        while (shmem_long_atomic_fetch(&turn, me) != round) {}
        CHECK(private_count++ == round);
        long block[LENGTH(data[0])] = {round};
        shmem_long_put(data[0], block, LENGTH(block), right);
        shmem_quiet();
        shmem_long_atomic_inc(&turn, me);
    }
    return NULL;
}

/* Puts give no order. The relaxed flag keeps the two apart in time, and gives none either. */
static void *race(void *number) {
    static int first_is_done;
    while (number && !__atomic_load_n(&first_is_done, __ATOMIC_RELAXED)) usleep(1000);
    shmem_long_p(data[(intptr_t)number], 1, right);
    private_count++;
    shmem_long_p(data[(intptr_t)number], 2, right);
    __atomic_store_n(&first_is_done, 1, __ATOMIC_RELAXED);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    mode = argv[1];
    start_threaded();
    in_threads(2, strcmp(mode, "racy") ? take_turns : race);
    shmem_barrier_all();
    CHECK(data[0][0] == (strcmp(mode, "racy") ? 39 : 2));
    if (me == 0 && !strcmp(mode, "global_exit")) usleep(100000), shmem_global_exit(0);
    return finish();
}
