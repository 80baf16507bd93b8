/* Accesses outside an allocated block. */
#include "../support/kinds.h"
#include "../support/mistake.h"

static long local[32];

static void put_past_the_end(void) {
    long *block = shmem_malloc(10 * sizeof(long)); // put_past_the_end: allocated
    if (me == 1) shmem_long_put(block, local, wrong ? 11 : 10, right); // put_past_the_end: call
}

static void stride_past_the_end(void) {
    long *block = allocate(10 * sizeof(long));
    if (me == 1) shmem_long_iget(local, block, 1, 3, wrong ? 5 : 4, right); // stride_past_the_end: call
}

static void collective_past_the_end(void) {
    long *block = allocate((wrong ? 1 : npes) * sizeof(long));
    shmem_long_fcollect(SHMEM_TEAM_WORLD, block, local, 1); // collective_past_the_end: call
}

static void total_past_the_end(void) {
    long *block = allocate((npes - wrong) * sizeof(long));
    shmem_long_collect(SHMEM_TEAM_WORLD, block, local, 1); // total_past_the_end: call
}

static void past_a_variable(void) {
    long values[32];
    if (me == 1) shmem_long_get(values, local + 1, wrong ? 32 : 31, right); // past_a_variable: call
}

static void past_a_shrunken_block(void) {
    long *block = allocate(32 * sizeof(long));
    block = shmem_realloc(block, 4 * sizeof(long)); // past_a_shrunken_block: allocated
    if (me == 1) shmem_long_p(block + (wrong ? 4 : 3), 1, right); // past_a_shrunken_block: call
}

static void use_after_free(void) {
    long *block = shmem_malloc(4096); // use_after_free: allocated
    if (wrong) shmem_free(block); // use_after_free: freed
    allocate(8);
    if (me == 1) shmem_long_atomic_inc(block + 100, right); // use_after_free: call
}

static void double_free(void) {
    long *block = shmem_malloc(64); // double_free: allocated
    if (wrong) shmem_free(block); // double_free: freed
    shmem_free(block); // double_free: call
}

static void misaligned_atomic(void) {
    long *word = (long *)((char *)local + (wrong ? 4 : 8));
    if (me == 1) shmem_long_atomic_add(word, 2, right); // misaligned_atomic: call
}

/* Each call site is told apart, also once the library has learnt where to look for it. */
static void second_call_site(void) {
    long *block = allocate(100 * sizeof(long));
    for (int i = 0; me == 1 && i < 100; i++) {
        shmem_long_p(block + i, 1, right);
        shmem_long_p(block + i + wrong, 2, right); // second_call_site: call
    }
}

static void past_a_block_of_a_space(void) {
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, SHMEMX_KIND_HOST, MIB);
    long *block = shmemx_space_malloc(space, 10 * sizeof(long)); // past_a_block_of_a_space: allocated
    if (me == 1) shmem_long_put(block, local, wrong ? 11 : 10, right); // past_a_block_of_a_space: call
}

static void freed_in_a_space(void) {
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, SHMEMX_KIND_HOST, MIB);
    long *block = shmemx_space_calloc(space, 512, sizeof(long)); // freed_in_a_space: allocated
    if (wrong) shmemx_space_free(space, block); // freed_in_a_space: freed
    if (me == 1) shmem_long_atomic_inc(block + 100, right); // freed_in_a_space: call
}

int main(int argc, char **argv) {
    int found = 0;
    choose(argc, argv);
    start();
    CASE(put_past_the_end);
    CASE(stride_past_the_end);
    CASE(collective_past_the_end);
    CASE(total_past_the_end);
    CASE(past_a_variable);
    CASE(past_a_shrunken_block);
    CASE(use_after_free);
    CASE(double_free);
    CASE(misaligned_atomic);
    CASE(second_call_site);
    CASE(past_a_block_of_a_space);
    CASE(freed_in_a_space);
    CHECK(found);
    return finish();
}
