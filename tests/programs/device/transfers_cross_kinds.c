/* Every form of put and get, between a space or the heap and local buffers of each kind. */
#include "../support/kinds.h"

#define GUARD 16
#define LARGEST (3 * MIB + 5)

static uint64_t seed;
static const long constants[2] = {11, 12};

/* Fills the bytes, and guards on either side of them. */
static void prepare(char *bytes, uint64_t contents, size_t size) {
    fill(bytes - GUARD, 1, GUARD);
    fill(bytes, contents, size);
    fill(bytes + size, 2, GUARD);
}

static int arrived(const char *bytes, uint64_t contents, size_t size) {
    return holds(bytes - GUARD, 1, GUARD) && holds(bytes, contents, size) &&
           holds(bytes + size, 2, GUARD);
}

static void put_then_get(shmem_ctx_t ctx, char *symmetric, char *local, size_t size, int is_nbi) {
    seed += npes;
    prepare(symmetric, 0, size);
    prepare(local, seed + me, size);
    shmem_barrier_all();
    if (is_nbi) {
        shmem_ctx_putmem_nbi(ctx, symmetric, local, size, right);
    } else {
        shmem_ctx_putmem(ctx, symmetric, local, size, right);
        fill(local, 0, size); /* The source is the program's again. */
    }
    shmem_ctx_quiet(ctx);
    shmem_sync_all();
    CHECK(arrived(symmetric, seed + left, size));

    fill(local, 0, size);
    if (is_nbi) {
        shmem_ctx_getmem_nbi(ctx, local, symmetric, size, right);
        shmem_ctx_quiet(ctx);
    } else {
        shmem_ctx_getmem(ctx, local, symmetric, size, right);
    }
    CHECK(arrived(local, seed + me, size));
    shmem_barrier_all();
}

static void elements(long *symmetric, long *local) {
    for (int at = 0; at < 12; at++) {
        poke(symmetric + at, -1);
        poke(local + at, 100 * me + at);
    }
    shmem_barrier_all();
    shmem_long_iput(symmetric, local, 3, 2, 3, right);
    shmem_long_ibput(symmetric + 7, local, 3, 4, 2, 2, right);
    shmem_long_p(symmetric + 1, 7, right);
    shmem_barrier_all();
    long from = 100 * left;
    long expected[12] = {from, 7, -1, from + 2, -1, -1, from + 4, from, from + 1, -1, from + 4, from + 5};
    for (int at = 0; at < 12; at++)
        CHECK(peek(symmetric + at) == expected[at]);
    CHECK(shmem_long_g(symmetric + 3, right) == 100 * me + 2);
    CHECK(shmem_long_g(symmetric + 3, me) == from + 2);
    shmem_long_iget(local + 1, symmetric, 2, 3, 3, right);
    for (int at = 0; at < 3; at++)
        CHECK(peek(local + 1 + 2 * at) == 100 * me + 2 * at);
    shmem_long_get(local, constants, 2, right);
    CHECK(peek(local + 1) == 12);
    shmem_barrier_all();
}

int main(void) {
    start();
    /* Made while there is no device, it must still complete a device's copies. */
    shmem_ctx_t early;
    CHECK(shmem_ctx_create(0, &early) == 0);
    shmemx_kind_t kind = own_kind();
    size_t room = LARGEST + 4 * GUARD;
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, 3 * room);
    char *targets[] = {zeros_in(space, room), allocate(room)};
    char *locals[] = {memory_of(SHMEMX_KIND_HOST, room), memory_of(kind, room),
                      zeros_in(space, room), allocate(room)};
    const size_t sizes[] = {0, 1, 4, 8, 224, 225, 4 * KIB, 256 * KIB + 1};

    for (size_t target = 0; target < LENGTH(targets); target++) {
        for (size_t source = 0; source < LENGTH(locals); source++) {
            char *symmetric = targets[target] + GUARD, *local = locals[source] + GUARD;
            for (size_t at = 0; at < LENGTH(sizes); at++) {
                put_then_get(SHMEM_CTX_DEFAULT, symmetric, local, sizes[at], 0);
                put_then_get(early, symmetric + 3, local + 1, sizes[at], 1);
            }
            put_then_get(early, symmetric, local, LARGEST, source % 2);
            elements((long *)symmetric, (long *)local);
        }
    }
    return finish();
}
