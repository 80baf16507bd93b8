/* usage: frozen_before_contact COMMAND
 * PE 1 has a shell run COMMAND, which should freeze it. A second later PE 0 first uses two new
 * contexts, and so asks PE 1 for two new connections at once. */
#include "../support/test.h"

static int word;

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start_threaded();
    shmem_ctx_t contexts[2];
    for (int i = 0; i < 2; i++) CHECK(shmem_ctx_create(0, &contexts[i]) == 0);
    shmem_int_g(&word, right);
    shmem_barrier_all();
    if (me == 1) CHECK(system(argv[1]) == 0);
    if (me == 0) {
        sleep(1);
        for (int i = 0; i < 2; i++) shmem_ctx_int_atomic_inc(contexts[i], &word, 1);
        for (int i = 0; i < 2; i++) shmem_ctx_quiet(contexts[i]);
    }
    shmem_barrier_all();
    CHECK(word == (me == 1 ? 2 : 0));
    return finish();
}
