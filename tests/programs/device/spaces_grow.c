/* A growing space takes memory as its blocks need it, and they stay where they are.
 *
 * With TEST_RESERVES=0 the class cannot reserve addresses, and has to say so. */
#include "../support/kinds.h"

enum { BLOCKS = 4 };

static size_t size_of(shmemx_space_t space) {
    size_t size;
    OK(shmemx_space_query(space, NULL, NULL, &size));
    return size;
}

static void grows_to_its_limit(shmemx_space_t space) {
    unsigned char *blocks[BLOCKS];
    size_t first = size_of(space), total = 0;
    CHECK(first <= 2 * MIB);
    for (int i = 0; i < BLOCKS; i++) {
        size_t size = MIB << i;
        unsigned char *sent = pattern(me + i, size);
        blocks[i] = zeros_in(space, size);
        CHECK(peek((long *)(blocks[i] + size) - 1) == 0);
        shmem_barrier_all();
        shmem_putmem(blocks[i], sent, size, right);
        free(sent);
        total += size;
    }
    shmem_barrier_all();
    CHECK(size_of(space) >= total && size_of(space) <= 32 * MIB);
    for (int i = 0; i < BLOCKS; i++)
        CHECK(holds(blocks[i], left + i, MIB << i));

    long *last = (long *)(blocks[BLOCKS - 1] + (MIB << (BLOCKS - 1))) - 1;
    poke(last, 0);
    shmem_barrier_all();
    shmem_long_atomic_add(last, me + 1, 0);
    shmem_barrier_all();
    CHECK(shmem_long_g(last, 0) == npes * (npes + 1) / 2);

    CHECK(!shmemx_space_malloc(space, 32 * MIB));
    for (int i = 0; i < BLOCKS; i++)
        OK(shmemx_space_free(space, blocks[i]));
    zeros_in(space, 31 * MIB);
}

int main(void) {
    shmemx_space_t space;
    start();
    shmemx_kind_t kind = own_kind();
    const char *reserves = getenv("TEST_RESERVES");
    if (reserves && !atoi(reserves)) {
        CHECK(shmemx_space_create_growing(SHMEM_TEAM_WORLD, kind, 0, &space) != SHMEMX_SUCCESS);
        CHECK(strstr(shmemx_last_error(), "reserve"));
        return finish();
    }
    OK(shmemx_space_create_growing(SHMEM_TEAM_WORLD, kind, 32 * MIB, &space));
    grows_to_its_limit(space);
    OK(shmemx_space_destroy(space));

    if (npes > 1)
        REFUSED(me ? shmemx_space_create(SHMEM_TEAM_WORLD, kind, MIB, &space)
                   : shmemx_space_create_growing(SHMEM_TEAM_WORLD, kind, MIB, &space),
                ARGUMENT, "only some members");

    /* With the default limit, and left to finalization. */
    OK(shmemx_space_create_growing(SHMEM_TEAM_WORLD, kind, 0, &space));
    zeros_in(space, 5 * MIB);
    return finish();
}
