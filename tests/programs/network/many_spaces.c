/* Makes, writes and destroys one space after another, each time with a put outstanding elsewhere. */
#include "../support/test.h"

#include <shmemx.h>

enum { ROUNDS = 40 };

static long own;

int main(void) {
    start();
    shmem_ctx_t context;
    CHECK(shmem_ctx_create(0, &context) == 0);
    for (long round = 1; round <= ROUNDS; round++) {
        shmemx_space_t space;
        CHECK(shmemx_space_create(SHMEM_TEAM_WORLD, SHMEMX_KIND_HOST, 2 * MIB, &space) == 0);
        long *word = shmemx_space_malloc(space, sizeof(long));
        shmem_long_p(word, round, right);
        shmem_barrier_all();
        CHECK(*word == round);
        /* Its key must outlast the space. */
        shmem_ctx_long_p(context, &own, round, me);
        CHECK(shmemx_space_destroy(space) == 0);
        shmem_ctx_quiet(context);
        CHECK(own == round);
    }
    shmem_ctx_destroy(context);
    return finish();
}
