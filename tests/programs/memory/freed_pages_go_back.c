/* What a freed heap holds of the node's memory. With argv[1] its pages are pinned, and must stay. */
#include "../support/blocks.h"
#include "../support/resident.h"

#define SIZE (96 * MIB)

static void neighbours_of_a_freed_block_are_kept(int is_pinned) {
    uint64_t *before = allocate(72), *large = allocate(SIZE + 8), *after = allocate(KIB);
    write_words(before, 72, 1);
    write_words(after, KIB, 2);
    memset(large, 1, SIZE + 8);
    /* It may arrive after its target has entered the free. */
    if (me == 0) usleep(20000), shmem_putmem(large, large, 8 * MIB, right);
    shmem_free(large);
    CHECK(is_pinned ? resident((char *)large, SIZE) == SIZE : resident((char *)large, SIZE) < MIB);
    expect_words(before, 72, 1);
    expect_words(after, KIB, 2);
    shmem_free(before);
    shmem_free(after);
}

static void many_blocks_go_back_together(void) {
    char *blocks[SIZE / (64 * KIB)];
    for (size_t i = 0; i < LENGTH(blocks); i++) blocks[i] = memset(allocate(64 * KIB), 1, 64 * KIB);
    for (size_t i = 0; i < LENGTH(blocks); i++) shmem_free(blocks[i]);
    CHECK(resident(blocks[0], SIZE) <= 33 * MIB);
}

static void a_shortened_block_gives_back_its_end(void) {
    char *block = memset(allocate(SIZE), 1, SIZE);
    CHECK(shmem_realloc(block, MIB) == block && block[MIB - 1] == 1);
    CHECK(resident(block, SIZE) < 2 * MIB);
    shmem_free(block);
}

static void calloc_touches_only_what_was_touched(void) {
    size_t size = 16 * MIB + 24;
    char *block = allocate(size);
    block[0] = block[5 * MIB] = block[size - 1] = 1;
    shmem_free(block);
    size_t before = resident(block, size);
    CHECK(shmem_calloc(size, 1) == block && resident(block, size) == before && before < 2 * MIB);
    for (size_t i = 0; i < size; i++) CHECK(!block[i]);
    shmem_free(block);
}

static void a_loop_keeps_its_small_block(void) {
    for (int round = 0; round < 100; round++) {
        char *block = memset(allocate(MIB), 1, MIB);
        shmem_free(block);
        CHECK(round == 0 || resident(block, MIB) == MIB);
    }
}

int main(int argc, char **argv) {
    (void)argv;
    start();
    neighbours_of_a_freed_block_are_kept(argc > 1);
    if (argc > 1) return finish();
    a_shortened_block_gives_back_its_end();
    calloc_touches_only_what_was_touched();
    many_blocks_go_back_together();
    a_loop_keeps_its_small_block();
    return finish();
}
