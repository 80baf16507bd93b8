/* Usage: default_size BYTES FITS. Allocates that much in a space of the default size. */
#include "../support/kinds.h"

int main(int argc, char **argv) {
    start();
    CHECK(argc == 3);
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, own_kind(), 0);
    size_t size = strtoull(argv[1], NULL, 10);
    char *block = shmemx_space_malloc(space, size);
    CHECK(!!block == atoi(argv[2]));
    if (block) {
        long *last = (long *)(block + size) - 1;
        shmem_long_p(last, me, right);
        shmem_barrier_all();
        CHECK(peek(last) == left);
    }
    return finish();
}
