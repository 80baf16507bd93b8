/*
 * Long copies between devices and heaps, across the ends of pinned windows and of chunks.
 *
 * On the CUDA double, an argument of `pinned` or `pageable` says how they must be made.
 */
#include "../support/kinds.h"
#include "../support/tally.h"

#define LONG MIB
#define WINDOW (16 * MIB)

static const char *expected = "";
static uint64_t seed;

static int is(const char *word) { return strcmp(expected, word) == 0; }

static void check_pinned_windows(size_t count) {
    if (*expected)
        CHECK(cuda_tally().registered == (is("pinned") ? count * WINDOW : 0));
}

static void put_to_the_right(char *dest, const char *source, size_t size) {
    size_t before = *expected ? cuda_tally().pageable : 0;
    shmem_putmem_nbi(dest, source, size, right);
    shmem_barrier_all();
    if (*expected && size == LONG)
        CHECK(cuda_tally().pageable - before == (is("pinned") ? 0 : size));
}

/* From this PE's heap to the next PE's device, and from that to the heap of the one after. */
static void pass_on(char *block, char *on_device, size_t size) {
    seed += npes;
    fill(block, seed + me, size);
    put_to_the_right(on_device, block, size);
    put_to_the_right(block, on_device, size);
    CHECK(holds(on_device, seed + left, size));
    CHECK(holds(block, seed + (left + npes - 1) % npes, size));
    shmem_barrier_all();
}

static void use_a_heap(void) {
    char *early = allocate(LONG);
    shmemx_kind_t kind = own_kind();
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, LONG);
    char *on_device = zeros_in(space, LONG);
    pass_on(early, on_device, KIB);
    check_pinned_windows(0);
    /* One of this PE's heap, and one of the next PE's. */
    pass_on(early, on_device, LONG);
    check_pinned_windows(2);

    /* The first chunk is one window, and the second has several. */
    CHECK(allocate(6 * WINDOW));
    check_pinned_windows(2);
    pass_on(early + WINDOW - LONG / 2 - 1, on_device, LONG);
    pass_on(early + 2 * WINDOW - 3, on_device, LONG);
    check_pinned_windows(6);

    /* Pins end with their kind, whose context the program may destroy next. */
    shmemx_kind_t other = own_kind();
    OK(shmemx_space_destroy(space));
    OK(shmemx_kind_destroy(kind));
    check_pinned_windows(0);
    pass_on(early, zeros_in(new_space(SHMEM_TEAM_WORLD, other, LONG), LONG), LONG);
    check_pinned_windows(2);
}

int main(int argc, char **argv) {
    expected = argc > 1 ? argv[1] : "";
    /* The second heap may have the first one's addresses, and has other pages. */
    for (int round = 0; round < 2; round++) {
        start();
        use_a_heap();
        shmem_finalize();
        check_pinned_windows(0);
    }
    return passed();
}
