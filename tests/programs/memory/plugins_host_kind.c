/* A space of the `hbm` test plugin, whose capacity is 8 MiB, lies in that plugin's memory. */
#include "../support/kinds.h"

static int is_in_hbm(const void *address) {
    char line[512];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (uintptr_t start, end; fgets(line, sizeof line, maps);)
        if (sscanf(line, "%lx-%lx", &start, &end) == 2 && (uintptr_t)address - start < end - start)
            found = strstr(line, "/memfd:hbm") != NULL;
    fclose(maps);
    return found;
}

int main(void) {
    shmemx_space_t space;
    start();
    OK(shmemx_space_create_growing(SHMEM_TEAM_WORLD, kind_of("hbm"), 64 * MIB, &space));
    long *block = zeros_in(space, 3 * MIB), *theirs = shmem_ptr(block, right);
    CHECK(is_in_hbm(block) && is_in_hbm(theirs) && !is_in_hbm(allocate(8)));
    *theirs = me;
    shmem_barrier_all();
    CHECK(*block == left);

    CHECK(!shmemx_space_malloc(space, 16 * MIB) && strstr(shmemx_last_error(), "hbm is full"));
    CHECK(shmem_long_g(block, right) == me && zeros_in(space, MIB));
    return finish();
}
