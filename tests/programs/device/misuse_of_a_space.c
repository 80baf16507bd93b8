/* Usage: misuse_of_a_space WHAT, on two PEs. A routine with no status ends the job. */
#include "../support/kinds.h"

int main(int argc, char **argv) {
    start();
    CHECK(argc == 2);
    shmem_team_t alone = split(SHMEM_TEAM_WORLD, 0, 1, 1);
    if (me == 0) {
        char *block = zeros_in(new_space(alone, own_kind(), KIB), KIB), bytes[16] = {0};
        if (strcmp(argv[1], "overrun") == 0)
            shmem_putmem(block + KIB - 8, bytes, 16, 0);
        if (strcmp(argv[1], "outsider") == 0)
            shmem_putmem(block, bytes, 16, 1);
        if (strcmp(argv[1], "misaligned") == 0)
            shmem_long_atomic_inc((long *)(block + 4), 0);
    }
    return finish();
}
