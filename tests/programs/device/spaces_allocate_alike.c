/* Making and destroying spaces and their blocks, and what all members hear when one cannot. */
#include "../support/kinds.h"

static shmemx_kind_t kind;

static int names_the_last_pe(void) {
    char name[32];
    snprintf(name, sizeof name, "PE %d: ", npes - 1);
    return strstr(shmemx_last_error(), name) != NULL;
}

static void passes_a_word_round(shmemx_space_t space) {
    long *word = zeros_in(space, sizeof *word);
    shmem_long_p(word, me + 1, right);
    shmem_barrier_all();
    CHECK(peek(word) == left + 1);
    shmem_barrier_all();
    CHECK(shmem_long_atomic_fetch_inc(word, right) == me + 1);
    OK(shmemx_space_free(space, word));
}

static void blocks(void) {
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, MIB + (size_t)me * KIB);
    shmemx_kind_t found;
    void *base;
    size_t size;
    OK(shmemx_space_query(space, &found, &base, &size));
    CHECK(found == kind && size == MIB);

    CHECK(!shmemx_space_malloc(space, 0));
    CHECK(!shmemx_space_malloc(space, MIB + 1) && strstr(shmemx_last_error(), "1048577 bytes"));
    CHECK(!shmemx_space_calloc(space, SIZE_MAX, 2));
    CHECK(!shmemx_space_align(space, 3, 8) && strstr(shmemx_last_error(), "power of two"));
    CHECK(npes == 1 || !shmemx_space_malloc(space, 100 + me));
    long *whole = shmemx_space_malloc(space, MIB);
    CHECK(whole == base);
    fill(whole, 1, MIB);
    CHECK(shmem_addr_accessible(whole, right) && shmem_ptr(whole, me) == whole);
    OK(shmemx_space_free(space, whole));
    REFUSED(shmemx_space_free(space, whole), ARGUMENT, "freed already");
    OK(shmemx_space_free(space, NULL));

    long *zeros = zeros_in(space, 24), *aligned = shmemx_space_align(space, 256, 8);
    CHECK(peek(zeros) == 0 && peek(zeros + 2) == 0);
    CHECK(aligned && (uintptr_t)aligned % 256 == 0);
    poke(aligned, me);
    shmem_barrier_all();
    long *mapped = shmem_ptr(aligned, right);
    CHECK(!mapped || peek(mapped) == right);
    if (getenv("TEST_MAPPED") && right != me)
        CHECK(!!mapped == atoi(getenv("TEST_MAPPED")));

    OK(shmemx_space_destroy(space));
    CHECK(!shmem_addr_accessible(aligned, right));
    REFUSED(shmemx_space_destroy(space), ARGUMENT, "destroyed");
}

static void the_callers_memory(void) {
    char *memory = memory_of(kind, MIB);
    shmemx_segment_t segment;
    shmemx_space_t space, second;
    fill(memory + MIB - 64, 5, 64);
    OK(shmemx_segment_create(kind, memory + 4096, 64 * KIB, &segment));
    OK(shmemx_space_create_from(SHMEM_TEAM_WORLD, segment, &space));
    passes_a_word_round(space);
    REFUSED(shmemx_space_create_from(SHMEM_TEAM_WORLD, segment, &second), STATE, "in a space");
    REFUSED(shmemx_segment_destroy(segment), STATE, "in a space");
    OK(shmemx_space_destroy(space));
    OK(shmemx_space_create_from(SHMEM_TEAM_WORLD, segment, &space));
    passes_a_word_round(space);
    OK(shmemx_space_destroy(space));
    OK(shmemx_segment_destroy(segment));
    CHECK(holds(memory + MIB - 64, 5, 64));
    OK(shmemx_kind_free(kind, memory));
}

static void one_member_fails(void) {
    int is_last = me == npes - 1;
    size_t size = is_last ? (size_t)1 << 50 : MIB;
    shmemx_segment_t segment;
    shmemx_space_t space;
    REFUSED(shmemx_space_create(SHMEM_TEAM_WORLD, kind, size, &space), FAILED, "1125899906842624");
    CHECK(space == SHMEMX_SPACE_INVALID && names_the_last_pe());
    CHECK(strstr(shmemx_last_error(), class_of(npes - 1)));

    CHECK((shmemx_segment_create(kind, NULL, size, &segment) != 0) == is_last);
    CHECK(shmemx_space_create_from(SHMEM_TEAM_WORLD, segment, &space) != 0);
    CHECK(names_the_last_pe() && strstr(shmemx_last_error(), "1125899906842624"));
    if (!is_last)
        OK(shmemx_segment_destroy(segment));

    CHECK(shmemx_space_create(SHMEM_TEAM_WORLD, kind, MIB, is_last ? NULL : &space) != 0);
    CHECK(names_the_last_pe());
    REFUSED(shmemx_space_create(SHMEM_TEAM_INVALID, kind, MIB, &space), ARGUMENT, "INVALID");
}

int main(void) {
    start();
    kind = own_kind();
    blocks();
    one_member_fails();
    the_callers_memory();
    /* Nothing above has left a segment behind. */
    if (kind != SHMEMX_KIND_HOST)
        OK(shmemx_kind_destroy(kind));

    /* Finalization destroys a space, and the next initialization makes another. */
    for (int round = 0; round < 2; round++) {
        passes_a_word_round(new_space(SHMEM_TEAM_WORLD, own_kind(), MIB));
        shmem_finalize();
        start();
    }
    return finish();
}
