/* Atomics, signals, waits and tests on words of a space. */
#include "../support/kinds.h"

#define GUARD 0x5a5a5a5a

static void each_operation_touches_one_word(int32_t *words, int32_t *results) {
    int32_t initial[3] = {GUARD, -5, GUARD}, found[3], *word = words + 1;
    OK(shmemx_memcpy(words, initial, sizeof initial));
    OK(shmemx_memcpy(results, initial, sizeof initial));
    shmem_barrier_all();
    CHECK(shmem_int32_atomic_fetch(word, right) == -5);
    CHECK(shmem_int32_atomic_fetch_add(word, -2, right) == -5);
    CHECK(shmem_int32_atomic_compare_swap(word, 0, 1, right) == -7);
    CHECK(shmem_int32_atomic_compare_swap(word, -7, -1, right) == -7);
    CHECK(shmem_int32_atomic_fetch_inc(word, right) == -1);
    CHECK(shmem_int32_atomic_swap(word, 12, right) == 0);
    CHECK(shmem_int32_atomic_fetch_and(word, 6, right) == 12);
    CHECK(shmem_int32_atomic_fetch_or(word, 5, right) == 4);
    CHECK(shmem_int32_atomic_fetch_xor(word, 3, right) == 5);
    shmem_int32_atomic_set(word, -9, right);
    shmem_fence();
    shmem_int32_atomic_fetch_add_nbi(results + 1, word, 1, right);
    shmem_barrier_all();
    OK(shmemx_memcpy(found, words, sizeof found));
    CHECK(found[0] == GUARD && found[1] == -8 && found[2] == GUARD);
    OK(shmemx_memcpy(found, results, sizeof found));
    CHECK(found[0] == GUARD && found[1] == -9 && found[2] == GUARD);
}

static void no_update_is_lost(long *counters, long *result) {
    static long in_variables = 40;
    const long step = (1L << 32) + 1, count = rounds(100);
    for (long round = 0; round < count; round++) {
        for (int pe = 0; pe < npes; pe++) {
            shmem_long_atomic_add(counters, step, pe);
            CHECK(shmem_long_atomic_fetch_add(counters + 1, step, pe) % step == 0);
        }
    }
    shmem_long_atomic_fetch_nbi(result, &in_variables, right);
    shmem_barrier_all();
    CHECK(peek(counters) == step * count * npes && peek(counters + 1) == peek(counters));
    CHECK(peek(result) == 40);
}

/* The data is never behind its signal, wherever each of them is. */
static void signals_follow_their_data(char *data, uint64_t *signal, char *source) {
    const size_t size = 64 * KIB;
    for (uint64_t round = 1; round <= (uint64_t)rounds(20); round++) {
        fill(source, round + me, size);
        if (round % 2)
            shmem_putmem_signal(data, source, size, signal, round, SHMEM_SIGNAL_SET, right);
        else
            shmem_putmem_signal_nbi(data, source, size, signal, 1, SHMEM_SIGNAL_ADD, right);
        CHECK(shmem_signal_wait_until(signal, SHMEM_CMP_GE, round) == round);
        CHECK(holds(data, round + left, size));
        CHECK(shmem_signal_fetch(signal) == round);
        shmem_barrier_all();
    }
    shmem_signal_set(signal, 0, me);
    shmem_barrier_all();
}

static void waits_and_tests_see_updates(long *flags) {
    size_t found[3];
    CHECK(!shmem_long_test(flags + 1, SHMEM_CMP_NE, 0));
    CHECK(shmem_long_test_any(flags, 3, NULL, SHMEM_CMP_EQ, -4) == SIZE_MAX);
    shmem_barrier_all();
    shmem_long_atomic_set(flags + 1, -4, right);
    CHECK(shmem_long_wait_until_any(flags, 3, NULL, SHMEM_CMP_LT, 0) == 1);
    CHECK(shmem_long_test_some(flags, 3, found, NULL, SHMEM_CMP_EQ, 0) == 2 && found[1] == 2);
    shmem_barrier_all();
    shmem_long_p(flags, -1, right);
    shmem_long_atomic_add(flags + 2, -1, right);
    shmem_long_wait_until_all(flags, 3, NULL, SHMEM_CMP_LT, 0);
}

/* PE 0 makes no call that could serve anybody until the others have finished with it. */
static void a_computing_target_serves(long *words, char *data, char *source) {
    static volatile long finished;
    shmem_barrier_all();
    if (me == 0) {
        while (finished < npes - 1)
            usleep(100);
        CHECK(peek(words) == npes - 1);
    } else {
        shmem_putmem(data, source, 64 * KIB, 0);
        shmem_long_atomic_inc(words, 0);
        shmem_quiet();
        shmem_long_atomic_inc((long *)&finished, 0);
    }
    shmem_barrier_all();
}

int main(void) {
    start();
    shmemx_kind_t kind = own_kind();
    shmemx_space_t space = new_space(SHMEM_TEAM_WORLD, kind, MIB);
    char *local = memory_of(kind, 64 * KIB);
    char *data[] = {zeros_in(space, 64 * KIB), allocate(64 * KIB)};
    uint64_t *signals[] = {zeros_in(space, 8), shmem_calloc(1, 8)};

    each_operation_touches_one_word(zeros_in(space, 12), (int32_t *)local);
    no_update_is_lost(zeros_in(space, 16), (long *)local);
    for (int pair = 0; pair < 4; pair++)
        signals_follow_their_data(data[pair / 2], signals[pair % 2], local);
    waits_and_tests_see_updates(zeros_in(space, 24));
    a_computing_target_serves(zeros_in(space, 8), data[0], local);
    return finish();
}
