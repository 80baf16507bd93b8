/* Only the last of nested finalizations ends the library, and it can then be started again. */
#include "support/blocks.h"

static int is_initialized(void) {
    int answer = -1;
    shmem_query_initialized(&answer);
    return answer != 0;
}

static void one_life(int life, int level) {
    static long word, sum, lock;
    int provided = -1, queried = -2;
    CHECK(!is_initialized());
    CHECK(shmem_init_thread(level, &provided) == 0 && provided >= level);
    shmem_query_thread(&queried);
    CHECK(is_initialized() && queried == provided);

    start();
    size_t size = 5 * MIB * (life % 2) + 8;
    void *block = allocate(size);
    shmem_team_t team = split(SHMEM_TEAM_WORLD, npes - 1, -1, npes);
    shmem_set_lock(&lock);
    shmem_long_atomic_inc(&word, right);
    shmem_clear_lock(&lock);
    /* An inner finalize is a barrier, and frees nothing. */
    shmem_finalize();
    CHECK(is_initialized() && word == life);
    expect_symmetric(block, size);
    CHECK(shmem_long_sum_reduce(team, &sum, &word, 1) == 0 && sum == life * npes);
    shmem_finalize();
}

int main(void) {
    int levels[] = {SHMEM_THREAD_SINGLE, SHMEM_THREAD_MULTIPLE, SHMEM_THREAD_FUNNELED,
                    SHMEM_THREAD_SERIALIZED};
    for (int i = 0; i < 4; i++) one_life(i + 1, levels[i]);
    CHECK(!is_initialized());
    return passed();
}
