/* This handler is registered before the driver loads, so it runs after the driver's own. */
#include "../support/kinds.h"

static void at_exit(void) {
    shmem_finalize();
    passed();
}

int main(void) {
    CHECK(atexit(at_exit) == 0);
    start();
    shmemx_kind_t kind = own_kind();
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, MIB);
    shmemx_mirror_t mirror;
    long *words = zeros_in(space, 16);
    OK(shmemx_mirror_create(kind, 16, &mirror));
    OK(shmemx_mirror_set(mirror, SHMEMX_SIDE_DEVICE, SHMEMX_SET_COPY, words));
    memory_of(kind, KIB);
    shmem_long_p(words, 1, right);
    shmem_barrier_all();
    /* Left outstanding. */
    shmem_long_p(words + 1, 1, me);
    return 0;
}
