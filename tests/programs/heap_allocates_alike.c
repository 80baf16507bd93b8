/* Each allocation routine, at its edges. */
#include "support/blocks.h"

/* More than any machine has, in a number that does not overflow. */
#define TOO_LARGE ((size_t)1 << 46)

static void alignments(void) {
    void *blocks[32];
    int count = 0;
    for (size_t alignment = 8; alignment <= 2 * MIB; alignment *= 2) {
        void *block = blocks[count++] = shmem_align(alignment, 24);
        CHECK((uintptr_t)block % alignment == 0);
        expect_symmetric(block, 24);
    }
    while (count) shmem_free(blocks[--count]);
    shmem_free(shmem_align(0, 24));
    shmem_free(shmem_align(3, 24));
}

/* Only one PE calls these, so a barrier in any of them would hang. */
static void nothing_is_not_collective(void) {
    if (me != 0) return;
    CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_calloc(8, 0) && !shmem_align(64, 0));
    CHECK(!shmem_malloc_with_hints(0, SHMEM_MALLOC_ATOMICS_REMOTE));
    shmem_free(NULL);
}

static void reallocation(void) {
    uint64_t *block = shmem_realloc(NULL, 800);
    expect_symmetric(block, 800);
    void *in_the_way = allocate(8);
    write_words(block, 800, me);
    expect_words(block = shmem_realloc(block, 3 * MIB), 800, me);
    expect_symmetric(block + 100, 3 * MIB - 800);
    CHECK(!shmem_realloc(block, TOO_LARGE) && !shmem_realloc(block, SIZE_MAX));
    expect_words(block, 800, me);
    expect_words(block = shmem_realloc(block, 80), 80, me);
    CHECK(!shmem_realloc(block, 0));
    shmem_free(in_the_way);
}

static void calloc_clears_used_memory(void) {
    for (size_t size = 24; size < MIB; size *= 30) {
        shmem_free(memset(allocate(size), 0xff, size));
        unsigned char *block = shmem_calloc(size / 8, 8);
        CHECK(block);
        for (size_t i = 0; i < size; i++) CHECK(block[i] == 0);
        shmem_free(block);
    }
}

static void hints(void) {
    long all[] = {0, SHMEM_MALLOC_ATOMICS_REMOTE, SHMEM_MALLOC_SIGNAL_REMOTE};
    for (size_t i = 0; i < LENGTH(all); i++) {
        void *block = shmem_malloc_with_hints(100, all[i]);
        expect_symmetric(block, 100);
        shmem_free(block);
    }
}

static void refusals(void) {
    CHECK(!shmem_malloc(TOO_LARGE) && !shmem_malloc(SIZE_MAX) && !shmem_align(4096, SIZE_MAX - 100));
    CHECK(!shmem_calloc(SIZE_MAX / 2 + 2, 2) && !shmem_align((size_t)1 << 62, 8));
}

static void blocks_never_overlap(void) {
    uint64_t *blocks[32] = {0};
    size_t sizes[32] = {0};
    for (int i = rounds(600); i > 0; i--) {
        size_t k = noise(1, i) % 32;
        if (blocks[k]) expect_words(blocks[k], sizes[k], k);
        sizes[k] = 1 + noise(2, i) % (i % 8 ? 300 : 70000);
        if (i % 3) {
            shmem_free(blocks[k]);
            blocks[k] = NULL;
        }
        blocks[k] = shmem_realloc(blocks[k], sizes[k]);
        CHECK(blocks[k] && (uintptr_t)blocks[k] % _Alignof(max_align_t) == 0);
        write_words(blocks[k], sizes[k], k);
    }
}

int main(void) {
    start();
    nothing_is_not_collective();
    refusals();
    alignments();
    reallocation();
    calloc_clears_used_memory();
    hints();
    blocks_never_overlap();
    return finish();
}
