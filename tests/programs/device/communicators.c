/* A communicator's calls, on ordinary and on symmetric buffers of the PE's kind. */
#include "../support/kinds.h"

static shmemx_comm_t comm;
/* Ranks run against the PEs' numbers. */
static int rank;

static uint64_t seed_of(int giver, int taker) { return 1 + 100 * giver + taker; }

/* Sets `count` words to the index plus `offset`, times `factor`, or checks that they are so. */
static int words(uint32_t *memory, size_t count, uint32_t offset, uint32_t factor, int checks) {
    uint32_t *wanted = calloc(2 * count + 1, 4);
    for (size_t at = 0; at < count; at++) wanted[at] = at * factor + offset;
    OK(checks ? shmemx_memcpy(wanted + count, memory, 4 * count) : shmemx_memcpy(memory, wanted, 4 * count));
    int same = memcmp(wanted, wanted + count, 4 * count) == 0;
    free(wanted);
    return same;
}

static void reductions(uint32_t *one, uint32_t *all, size_t count) {
    uint32_t ranks = npes * (npes - 1) / 2;
    words(one, count, rank, 1, 0);
    OK(shmemx_comm_allreduce(comm, one, count, SHMEMX_TYPE_UINT32, SHMEMX_OP_SUM));
    CHECK(words(one, count, ranks, npes, 1));
    words(one, count, rank, 1, 0);
    OK(shmemx_comm_reduce(comm, one, count, SHMEMX_TYPE_INT32, SHMEMX_OP_MAX, 0));
    CHECK(words(one, count, rank ? rank : npes - 1, 1, 1));
    words(all, count * npes, rank, 1, 0);
    OK(shmemx_comm_reduce_scatter(comm, one, all, count, SHMEMX_TYPE_UINT32, SHMEMX_OP_SUM));
    CHECK(words(one, count, ranks + rank * count * npes, npes, 1));
}

static void copies(char *one, char *all, char *more, size_t size) {
    int root = npes - 1, sender;
    fill(one, seed_of(rank, 0), size);
    OK(shmemx_comm_allgather(comm, all, one, size));
    OK(shmemx_comm_gather(comm, rank == root ? more : NULL, one, size, root));
    for (int other = 0; other < npes; other++)
        CHECK(holds(all + other * size, seed_of(other, 0), size) && (rank != root || holds(more + other * size, seed_of(other, 0), size)));
    OK(shmemx_comm_broadcast(comm, one, size, root));
    CHECK(holds(one, seed_of(root, 0), size));
    OK(shmemx_comm_scatter(comm, one, rank == 0 ? all : NULL, size, 0));
    CHECK(holds(one, seed_of(rank, 0), size));

    size_t gives[16], takes[16], at = 0;
    for (int other = 0; other < npes; at += gives[other++]) {
        gives[other] = size / (1 + rank + 2 * other), takes[other] = size / (1 + other + 2 * rank);
        fill(all + at, seed_of(rank, other), gives[other]);
    }
    OK(shmemx_comm_alltoallv(comm, more, takes, all, gives));
    at = 0;
    for (int other = 0; other < npes; at += takes[other++]) CHECK(holds(more + at, seed_of(other, rank), takes[other]));

    /* The long message comes first, and is asked for last. */
    if (rank > 0) {
        OK(shmemx_comm_send(comm, one, size, 0, 1));
        OK(shmemx_comm_send(comm, NULL, 0, 0, 2));
    }
    for (int others = rank ? 0 : npes - 1; others > 0; others--) {
        OK(shmemx_comm_recv(comm, NULL, 0, SHMEMX_ANY_RANK, 2, &sender));
        OK(shmemx_comm_recv(comm, one, size, sender, 1, NULL));
        CHECK(holds(one, seed_of(sender, 0), size));
    }
    OK(shmemx_comm_barrier(comm));
}

int main(void) {
    start();
    int pes[16];
    for (int pe = 0; pe < npes; pe++) pes[pe] = npes - 1 - pe;
    rank = pes[me];
    OK(shmemx_comm_create(pes, npes, 0, &comm));
    size_t most = 100000 * 4, whole = most * (1 + 2 * npes), counts[] = {0, 1, 3001, 100000};
    shmemx_kind_t kind = own_kind();
    char *places[] = {memory_of(kind, whole), zeros_in(new_space(SHMEM_TEAM_WORLD, kind, whole), whole)};
    /* In the last turn only some members' buffers are symmetric. */
    for (int turn = 0; turn < 3; turn++)
        for (size_t at = 0; at < LENGTH(counts); at++) {
            char *one = places[turn < 2 ? turn : me % 2];
            reductions((uint32_t *)one, (uint32_t *)(one + most), counts[at]);
            copies(one, one + most, one + most * (1 + npes), 4 * counts[at] - (counts[at] > 0));
        }
    REFUSED(shmemx_comm_allreduce(comm, places[0], 1, SHMEMX_TYPE_FLOAT, SHMEMX_OP_XOR), ARGUMENT, "no reduction");
    REFUSED(shmemx_comm_broadcast(comm, NULL, 1, 0), ARGUMENT, "NULL");
    REFUSED(shmemx_comm_broadcast(comm, places[0], 1, npes), ARGUMENT, "out of range");
    if (npes > 1) REFUSED(shmemx_comm_broadcast(comm, places[0], 1 + rank, 0), ARGUMENT, "the ranks disagree");
    if (rank > 0) REFUSED(shmemx_comm_recv(comm, NULL, 0, 0, 0, NULL), FAILED, "rank 0 has left the group");
    OK(shmemx_comm_destroy(comm));
    return finish();
}
