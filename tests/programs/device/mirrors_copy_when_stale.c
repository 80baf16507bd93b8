/* Mirrors through the C API. */
#include "../support/kinds.h"

#define SIZE 1000
#define HOST SHMEMX_SIDE_HOST
#define DEVICE SHMEMX_SIDE_DEVICE

static shmemx_kind_t kinds[2];
static shmemx_mirror_t mirror;

static int reads(int side, uint64_t seed) {
    const void *data;
    OK(shmemx_mirror_read(mirror, side, &data));
    int same = holds(data, seed, SIZE);
    OK(shmemx_mirror_release(mirror, side));
    return same;
}

static void *write_to(int side, uint64_t seed) {
    void *data;
    OK(shmemx_mirror_write(mirror, side, &data));
    fill(data, seed, SIZE);
    OK(shmemx_mirror_release(mirror, side));
    return data;
}

static size_t syncs(void) {
    size_t count;
    OK(shmemx_mirror_get_syncs(mirror, &count));
    return count;
}

static int says(int question(shmemx_mirror_t, int, int *), int side) {
    int answer;
    OK(question(mirror, side, &answer));
    return answer;
}

static void *filled(int side, uint64_t seed) {
    void *memory = memory_of(kinds[side], SIZE);
    fill(memory, seed, SIZE);
    return memory;
}

static void copies_exactly_twice(void) {
    void *source = filled(DEVICE, 1);
    OK(shmemx_mirror_set(mirror, HOST, SHMEMX_SET_COPY, source));
    OK(shmemx_kind_free(kinds[DEVICE], source));
    CHECK(reads(HOST, 1));
    write_to(HOST, 2);
    CHECK(says(shmemx_mirror_needs_sync, DEVICE) && !says(shmemx_mirror_needs_sync, HOST));
    for (int round = 0; round < 100; round++)
        CHECK(reads(HOST, 2) && reads(DEVICE, 2));
    write_to(DEVICE, 3);
    CHECK(reads(HOST, 3) && syncs() == 2);
}

static void borrows_and_gives_back(int side) {
    void *lent = filled(side, 4), *taken;
    REFUSED(shmemx_mirror_take(mirror, side, &taken), STATE, "nothing is borrowed");
    OK(shmemx_mirror_set(mirror, side, SHMEMX_SET_BORROW, lent));
    CHECK(says(shmemx_mirror_has_borrowed, side) && !says(shmemx_mirror_has_borrowed, !side));
    CHECK(reads(!side, 4));
    write_to(!side, 5);
    OK(shmemx_mirror_take(mirror, side, &taken));
    CHECK(taken == lent && holds(lent, 5, SIZE));
    CHECK(!says(shmemx_mirror_has_borrowed, side) && says(shmemx_mirror_needs_sync, side));
    CHECK(write_to(side, 6) != lent && holds(lent, 5, SIZE));

    OK(shmemx_mirror_set(mirror, side, SHMEMX_SET_BORROW, lent));
    OK(shmemx_mirror_destroy(mirror));
    CHECK(holds(lent, 5, SIZE));
    OK(shmemx_kind_free(kinds[side], lent));
    OK(shmemx_mirror_create(kinds[DEVICE], SIZE, &mirror));
}

static void owns(int side) {
    void *given = filled(side, 7), *small = memory_of(kinds[side], 8);
    REFUSED(shmemx_mirror_set(mirror, side, SHMEMX_SET_OWN, small), ARGUMENT, "1000 bytes");
    OK(shmemx_kind_free(kinds[side], small));
    REFUSED(shmemx_mirror_set(mirror, side, SHMEMX_SET_OWN, &me), ARGUMENT, "allocation");
    OK(shmemx_mirror_set(mirror, side, SHMEMX_SET_OWN, given));
    REFUSED(shmemx_kind_free(kinds[side], given), ARGUMENT, "not from");
    /* It is not freed by being set again, in any way. */
    for (int mode = SHMEMX_SET_BORROW; mode >= SHMEMX_SET_COPY; mode--) {
        OK(shmemx_mirror_set(mirror, side, mode, given));
        CHECK(reads(!side, 7) && write_to(side, 7) == given);
    }
}

static void misuse_is_refused(void) {
    const void *seen;
    void *data;
    int answer;
    OK(shmemx_mirror_write(mirror, DEVICE, &data));
    REFUSED(shmemx_mirror_read(mirror, HOST, &seen), STATE, "write on the device side");
    REFUSED(shmemx_mirror_write(mirror, DEVICE, &data), STATE, "outstanding");
    REFUSED(shmemx_mirror_set(mirror, DEVICE, SHMEMX_SET_COPY, data), STATE, "outstanding");
    REFUSED(shmemx_mirror_destroy(mirror), STATE, "outstanding");
    REFUSED(shmemx_mirror_release(mirror, HOST), STATE, "no read or write");
    OK(shmemx_mirror_release(mirror, DEVICE));
    OK(shmemx_mirror_read(mirror, HOST, &seen));
    REFUSED(shmemx_mirror_write(mirror, DEVICE, &data), STATE, "read on the host side");
    OK(shmemx_mirror_release(mirror, HOST));
    REFUSED(shmemx_mirror_read(mirror, 2, &seen), ARGUMENT, "side");
    REFUSED(shmemx_mirror_set(mirror, HOST, 3, data), ARGUMENT, "mode");
    REFUSED(shmemx_mirror_set(mirror, HOST, SHMEMX_SET_COPY, NULL), ARGUMENT, "NULL");
    if (kinds[DEVICE] != SHMEMX_KIND_HOST) {
        REFUSED(shmemx_mirror_set(mirror, HOST, SHMEMX_SET_BORROW, data), ARGUMENT, "that side");
        REFUSED(shmemx_kind_destroy(kinds[DEVICE]), STATE, "1 mirrors");
    }
    OK(shmemx_mirror_destroy(mirror));
    REFUSED(shmemx_mirror_has_valid(mirror, &answer), ARGUMENT, "destroyed");
}

static void starts_with_no_valid_side(size_t size) {
    const void *seen;
    int answer;
    OK(shmemx_mirror_create(kinds[DEVICE], size, &mirror));
    OK(shmemx_mirror_has_valid(mirror, &answer));
    CHECK(!answer && !says(shmemx_mirror_needs_sync, HOST));
    REFUSED(shmemx_mirror_read(mirror, HOST, &seen), STATE, "neither side");
}

int main(void) {
    const void *seen;
    start();
    kinds[HOST] = SHMEMX_KIND_HOST;
    kinds[DEVICE] = own_kind();
    starts_with_no_valid_side(SIZE);
    copies_exactly_twice();
    borrows_and_gives_back(HOST);
    borrows_and_gives_back(DEVICE);
    owns(HOST);
    owns(DEVICE);
    misuse_is_refused();

    starts_with_no_valid_side(0);
    OK(shmemx_mirror_set(mirror, HOST, SHMEMX_SET_OWN, NULL));
    OK(shmemx_mirror_read(mirror, DEVICE, &seen));
    return finish();
}
