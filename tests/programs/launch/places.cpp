/* Fails, hangs or misorders in the way that its argument names. Tests find lines by their marks. */
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string>
#include <unistd.h>

#define APART __attribute__((noinline))

static long flag, data, ack, many[1024];
static long *volatile nowhere;

namespace app {
APART void store(long value) { *nowhere = value; } // store
APART int recurse(int depth) {
    volatile char room[256] = {};
    return depth < 0 ? 0 : recurse(depth + 1) + room[depth % 256]; // recurse
}
APART void send(long value) { shmem_long_p(&data, value, 0); } // send
}

int main(int, char **argv) {
    std::string how = argv[1];
    if (how == "own_handler") signal(SIGSEGV, [](int) { _exit(42); });
    shmem_init();
    int me = shmem_my_pe(), is_wrong = 0;
    if (me == shmem_n_pes() - 1) {
        if (how == "store" || how == "own_handler") app::store(1); // call_store
        if (how == "library") shmem_long_put(many, nowhere + 1, 1024, 0); // library
        if (how == "overflow") app::recurse(0);
        if (how == "double_free") {
            void *volatile block = malloc(5000);
            nowhere = static_cast<long *>(malloc(5000));
            free(block);
            free(block); // double_free
        }
    }
    if (how == "hang") {
        puts("ready");
        if (me % 3 == 0) while (!shmem_long_test(&flag, SHMEM_CMP_EQ, 1)) {} // polls
        if (me == 1) while (shmem_long_atomic_fetch(&flag, 0) == 0) {} // fetches
        if (me == 4) {
            while (access("go", F_OK) != 0) usleep(1000); // sleeps
            for (int pe = 0; pe < shmem_n_pes(); pe++) shmem_long_atomic_set(&flag, 1, pe);
        }
    }
    for (long round = 1; how == "unfenced" && round <= 40; round++) {
        if (me == 0) {
            shmem_long_p(&data, round, 1); // data
            shmem_long_atomic_set(&flag, round, 1); // flag
        } else {
            shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
            is_wrong |= data != round;
        }
        shmem_barrier_all();
    }
    for (long round = 1; how == "unquiet" && round <= 40; round++) {
        long seen = -1;
        shmem_long_get_nbi(&seen, &ack, 1, 1 - me); // get
        is_wrong |= seen != 0;
        shmem_barrier_all();
    }
    for (long round = 0; how == "wrapper" && round < 60000; round++) {
        app::send(1); // first
        shmem_quiet();
        if (round % 2) app::send(2); // second
    }
    shmem_barrier_all(); // barrier
    shmem_finalize();
    return is_wrong;
}
