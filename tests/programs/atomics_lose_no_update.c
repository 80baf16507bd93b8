/* All PEs, the owner among them, update the same words at once. */
#include "support/typed.h"

struct words {
    long tickets, swapped, token;
    int narrow;
    uint64_t toggled, signal;
};

static void add_by_compare_swap(long *word, int pe) {
    long guess, seen = 0;
    do {
        guess = seen;
        seen = shmem_long_atomic_compare_swap(word, guess, guess + 1, pe);
    } while (seen != guess);
}

static void contend(void) {
    static long mine[2], sums[2];
    struct words *words = (struct words *)arena;
    long each = rounds(2000), total = each * npes;
    int owner = npes - 1;
    memset(words, 0, sizeof *words);
    mine[0] = mine[1] = 0;
    shmem_barrier_all();

    for (long i = 0; i < each; i++) {
        mine[0] += shmem_long_atomic_fetch_inc(&words->tickets, owner);
        mine[1] += shmem_long_atomic_swap(&words->token, me * each + i + 1, owner);
        shmem_int_atomic_add(&words->narrow, -3, owner);
        shmem_uint64_atomic_xor(&words->toggled, noise(me, i), owner);
        shmem_signal_add(&words->signal, 2, owner);
        add_by_compare_swap(&words->swapped, owner);
    }
    shmem_barrier_all();

    /* Each ticket was drawn once, and each token but the last was handed on once. */
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, sums, mine, 2);
    if (me != owner) return;
    CHECK(words->tickets == total && sums[0] == total * (total - 1) / 2);
    CHECK(sums[1] + words->token == total * (total + 1) / 2);
    CHECK(words->swapped == total && words->narrow == -3 * total);
    CHECK(shmem_signal_fetch(&words->signal) == 2 * (uint64_t)total);
    uint64_t toggled = 0;
    for (long i = 0; i < total; i++) toggled ^= noise(i / each, i % each);
    CHECK(words->toggled == toggled);
}

int main(void) {
    start();
    in_heap_and_static(contend);
    return finish();
}
