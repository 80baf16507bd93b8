/* usage: run_command COMMAND
 * Every PE has a shell run COMMAND, once all have exchanged something with their neighbours. */
#include "../support/test.h"

static long word;

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start();
    shmem_long_atomic_inc(&word, right);
    shmem_barrier_all();
    CHECK(word == 1 && system(argv[1]) == 0);
    return finish();
}
