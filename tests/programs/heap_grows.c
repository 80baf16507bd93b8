/* The heap doubles many times; old blocks stay, and one transfer may span several doublings. */
#include "support/blocks.h"

#define LARGEST (128 * MIB)
#define PIECE (MIB / 2)

/* Sends a piece centred on each multiple of a MiB where the heap is likely to have a seam. */
static void cross_seams(unsigned char *heap_start, unsigned char *block, size_t size) {
    static uint64_t local[PIECE / 8];
    for (size_t seam = MIB; heap_start + seam + PIECE < block + size; seam *= 2) {
        uint64_t *piece = (uint64_t *)(heap_start + seam - PIECE / 2);
        if ((unsigned char *)piece < block) continue;
        write_words(local, PIECE, me + seam);
        shmem_putmem(piece, local, PIECE, right);
        shmem_barrier_all();
        expect_words(piece, PIECE, left + seam);
    }
}

/* Touches one word in every 64 KiB, so that the test commits little memory. */
static void stride_across(long *block, size_t size) {
    enum { STEP = 64 * KIB / sizeof(long) };
    static long sent[LARGEST / sizeof(long) / STEP], fetched[LENGTH(sent)];
    size_t count = size / sizeof(long) / STEP;
    write_words((uint64_t *)sent, sizeof sent, me + size);
    shmem_long_iput(block, sent, STEP, 1, count, right);
    shmem_barrier_all();
    shmem_long_iget(fetched, block, 1, STEP, count, right);
    CHECK(memcmp(sent, fetched, count * sizeof(long)) == 0);
    shmem_long_atomic_set(&block[size / sizeof(long) - 1], me, right);
    shmem_barrier_all();
    CHECK(block[size / sizeof(long) - 1] == left);
    shmem_barrier_all();
}

static void one_transfer_spans_all(uint64_t *block, size_t size) {
    uint64_t *local = malloc(size);
    CHECK(local);
    if (me == 0) {
        write_words(local, size, 1);
        shmem_putmem(block, local, size, right);
    }
    shmem_barrier_all();
    if (left == 0) expect_words(block, size, 1);
    if (me == npes - 1) {
        memset(local, 0, size);
        shmem_getmem(local, block, size, 1 % npes);
        expect_words(local, size, 1);
    }
    shmem_barrier_all();
    free(local);
}

int main(void) {
    start();
    uint64_t *first = allocate(KIB);
    write_words(first, KIB, me);
    for (size_t size = 256 * KIB; size <= LARGEST; size *= 2) {
        void *block = allocate(size);
        expect_symmetric(block, size);
        shmem_barrier_all();
        stride_across(block, size);
        if (size == 32 * MIB) one_transfer_spans_all(block, size);
        if (size == LARGEST) cross_seams((unsigned char *)first, block, size);
        shmem_free(block);
    }
    expect_words(first, KIB, me);
    return finish();
}
