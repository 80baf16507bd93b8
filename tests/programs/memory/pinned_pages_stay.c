/* A device that has pinned a neighbour's heap would go on using pages that the neighbour gave back. */
#include "../support/kinds.h"
#include "../support/resident.h"

#define SIZE (48 * MIB)

int main(void) {
    start();
    shmemx_kind_t kind = own_kind();
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, MIB);
    char *on_device = zeros_in(space, MIB), *block = memset(allocate(SIZE), 1, SIZE);
    shmem_barrier_all();
    if (me == 0) shmem_putmem(block, on_device, MIB, 1);
    shmem_free(block);
    CHECK(me == 1 ? resident(block, SIZE) == SIZE : resident(block, SIZE) == 0);

    OK(shmemx_space_destroy(space));
    OK(shmemx_kind_destroy(kind));
    shmem_free(allocate(SIZE));
    CHECK(resident(block, SIZE) == 0);
    return finish();
}
