/* usage: misuse CASE. Calls a collective of shmemx.h wrongly, on two PEs. */
#include <shmemx.h>

#include "../support/test.h"

int main(int argc, char **argv) {
    static long source[8], dest[8];
    size_t counts[2] = {2, 2}, offsets[2] = {0, 4};
    start();
    CHECK(argc == 2);
    if (strcmp(argv[1], "overlap") == 0) shmemx_long_sum_reduce_scatter(SHMEM_TEAM_WORLD, source + 1, source, 4);
    if (strcmp(argv[1], "null") == 0) shmemx_long_collectv(SHMEM_TEAM_WORLD, dest, source, NULL);
    if (strcmp(argv[1], "huge") == 0) shmemx_long_collectv(SHMEM_TEAM_WORLD, dest, source, (size_t[]){1, SIZE_MAX / 4});
    if (strcmp(argv[1], "unequal") == 0)
        shmemx_long_alltoallv(SHMEM_TEAM_WORLD, dest, counts, offsets, source, (size_t[]){2, 3 - me}, offsets);
    if (strcmp(argv[1], "no_dest") == 0) {
        size_t own[2] = {!me, 0};
        shmemx_long_alltoallv(SHMEM_TEAM_WORLD, me ? NULL : dest, own, offsets, source, own, offsets);
    }
    return finish();
}
