/* Four PEs that wait for ever, each in its own way. */
#include "../support/test.h"

int main(void) {
    static long lock, flag, sum;
    start();
    if (me == 0) shmem_set_lock(&lock);
    shmem_team_t most = split(SHMEM_TEAM_WORLD, 0, 1, 3);
    shmem_barrier_all();
    if (me == 0) shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    if (me == 1) shmem_set_lock(&lock);
    if (me == 2) shmem_long_sum_reduce(most, &sum, &flag, 1);
    if (me == 3) shmem_finalize();
    return 1;
}
