/* usage: block_then_flag fence|quiet
 * PE 0 puts a block to PE 1 and then sets a flag, by a put or an atomic. After a quiet the flag may
 * also be at the last PE, which tells PE 1. */
#include "../support/test.h"

static long block[512], flag, relay, checked;

int main(int argc, char **argv) {
    start();
    CHECK(argc == 2 && npes >= 3);
    int is_quiet = strcmp(argv[1], "quiet") == 0, last = npes - 1;
    for (long round = 1; round <= 12; round++) {
        int is_relayed = is_quiet && round % 3 == 0;
        if (me == 0) {
            for (size_t i = 0; i < LENGTH(block); i++) block[i] = round;
            shmem_long_put(block, block, LENGTH(block), 1);
            is_quiet ? shmem_quiet() : shmem_fence();
            if (is_relayed)
                shmem_long_p(&relay, round, last);
            else if (round % 2)
                shmem_long_p(&flag, round, 1);
            else
                shmem_long_atomic_set(&flag, round, 1);
            shmem_long_wait_until(&checked, SHMEM_CMP_EQ, round);
        } else if (me == 1) {
            shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
            for (size_t i = 0; i < LENGTH(block); i++) CHECK(block[i] == round);
            shmem_long_p(&checked, round, 0);
        } else if (me == last && is_relayed) {
            shmem_long_wait_until(&relay, SHMEM_CMP_EQ, round);
            shmem_long_p(&flag, round, 1);
        }
    }
    return finish();
}
