/* Allocates and touches argv[1] bytes. If there is an argv[2], that many more are refused. */
#include "support/blocks.h"

int main(int argc, char **argv) {
    start();
    size_t size = strtoull(argv[1], NULL, 10);
    /* The runtime's own storage does not come out of the heap. */
    shmem_team_t team = split(SHMEM_TEAM_WORLD, 0, 1, npes);
    for (int round = 0; round < 2; round++) {
        void *block = memset(allocate(size), 0xee, size);
        if (argc > 2) CHECK(!shmem_malloc(strtoull(argv[2], NULL, 10)));
        shmem_team_sync(team);
        expect_symmetric(block, size);
        if (round)
            shmem_free(block);
        else
            CHECK(!shmem_realloc(block, 0));
    }
    return finish();
}
