/* usage: frozen_before_contact COMMAND
 * PE 1 has a shell run COMMAND, which should freeze it. A second later PE 0 first uses a new
 * context, and so new connections, for a 4-byte atomic on PE 1. */
#include "../support/test.h"

static int word;

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start_threaded();
    shmem_ctx_t context;
    CHECK(shmem_ctx_create(0, &context) == 0);
    shmem_int_g(&word, right);
    shmem_barrier_all();
    if (me == 1) CHECK(system(argv[1]) == 0);
    if (me == 0) {
        sleep(1);
        CHECK(shmem_ctx_int_atomic_fetch_inc(context, &word, 1) == 0);
    }
    shmem_barrier_all();
    CHECK(word == (me == 1));
    return finish();
}
