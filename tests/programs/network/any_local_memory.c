/* usage: any_local_memory constant|remapped|punched|space|restart
 * An RDMA device holds pages, not addresses. Transfers must work from pages that cannot be written,
 * and find the pages that are behind an address now. */
#define _GNU_SOURCE
#include "../support/test.h"

#include <fcntl.h>
#include <shmemx.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* More than one of a transport's buffers, and far more than UCX would copy by itself. */
enum { COUNT = 40000, SIZE = COUNT * sizeof(long) };

static const long constant[COUNT] = {[0] = 5, [COUNT / 2] = 6, [COUNT - 1] = 7};

static long *filled(long *words, long seed) {
    for (int i = 0; i < COUNT; i++) words[i] = NOISE(long, seed, i);
    return words;
}

static void put_arrives(long *symmetric, const long *source) {
    memset(symmetric, 0, SIZE);
    shmem_barrier_all();
    shmem_long_put(symmetric, source, COUNT / 2, right);
    shmem_long_put_nbi(symmetric + COUNT / 2, source + COUNT / 2, COUNT / 2, right);
    shmem_barrier_all();
    CHECK(memcmp(symmetric, source, SIZE) == 0);
}

static void get_arrives(long *dest, long *symmetric, long seed) {
    filled(symmetric, seed);
    shmem_barrier_all();
    shmem_long_get(dest, symmetric, COUNT, right);
    shmem_barrier_all();
    CHECK(memcmp(dest, symmetric, SIZE) == 0);
}

static void both_arrive(long *symmetric, long *local, long round) {
    put_arrives(symmetric, filled(local, round));
    get_arrives(local, symmetric, -round);
}

static long *map(void *place, int flags, int file) {
    /* As runtimes and allocators do that bypass the C library. */
    long address = syscall(SYS_mmap, place, SIZE, PROT_READ | PROT_WRITE, flags, file, 0);
    CHECK(address != -1);
    return (long *)address;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start();
    long *block = allocate(SIZE), *local = map(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    int file = memfd_create("local", MFD_CLOEXEC);
    CHECK(ftruncate(file, SIZE) == 0);
    long *shared = map(NULL, MAP_SHARED, file);

    for (long round = 1; round <= 3; round++) {
        if (strcmp(argv[1], "constant") == 0) {
            put_arrives(block, constant);
        } else if (strcmp(argv[1], "remapped") == 0) {
            both_arrive(block, map(local, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1), round);
        } else if (strcmp(argv[1], "punched") == 0) {
            CHECK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SIZE) == 0);
            both_arrive(block, shared, round);
        } else if (strcmp(argv[1], "space") == 0) {
            shmemx_space_t space;
            CHECK(shmemx_space_create(SHMEM_TEAM_WORLD, SHMEMX_KIND_HOST, 2 * MIB, &space) == 0);
            long *in_space = shmemx_space_malloc(space, SIZE);
            both_arrive(in_space, block, round);
            both_arrive(block, in_space, round + 10);
            CHECK(shmemx_space_destroy(space) == 0);
        } else {
            both_arrive(block, allocate(SIZE), round);
            shmem_finalize();
            start();
            block = allocate(SIZE);
        }
    }
    return finish();
}
