/* usage: data_then_flag DATA ORDER FLAG
 *
 * Each PE writes data to its neighbour and then a flag, each by `put` or `atomic`. Between them
 * comes `fence`, `quiet` or, wrongly, `nothing`. */
#include "../support/test.h"

static void write_by(const char *way, long *word, long value, int pe) {
    if (strcmp(way, "put") == 0)
        shmem_long_p(word, value, pe);
    else
        shmem_long_atomic_set(word, value, pe);
}

int main(int argc, char **argv) {
    static long data, flag, checked;
    start();
    CHECK(argc == 4);
    for (long round = 1; round <= rounds(10000); round++) {
        write_by(argv[1], &data, round, right);
        if (strcmp(argv[2], "fence") == 0) shmem_fence();
        if (strcmp(argv[2], "quiet") == 0) shmem_quiet();
        write_by(argv[3], &flag, round, right);
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
        CHECK(*(volatile long *)&data == round);
        shmem_long_p(&checked, round, left);
        shmem_long_wait_until(&checked, SHMEM_CMP_EQ, round);
    }
    return finish();
}
