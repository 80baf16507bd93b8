/* Eight contexts of PE 0 reach every PE, and eight of every PE reach PE 0. */
#include "../support/test.h"

enum { CONTEXTS = 8 };
static long visits;

int main(void) {
    shmem_ctx_t contexts[CONTEXTS];
    start_threaded();
    for (int i = 0; i < CONTEXTS; i++) {
        CHECK(shmem_ctx_create(0, &contexts[i]) == 0);
        for (int pe = 0; pe < (me ? 1 : npes); pe++) shmem_ctx_long_atomic_inc(contexts[i], &visits, pe);
        shmem_ctx_quiet(contexts[i]);
    }
    shmem_barrier_all();
    CHECK(visits == CONTEXTS * (me ? 1 : npes));
    return finish();
}
