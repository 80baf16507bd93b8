/* Each way of ordering data before a flag, for many rounds: the data is never late. */
#include "support/test.h"

enum { WORDS = 9 };

/* Rounds alternate between two rows, so a PE may send the next while its neighbour still checks. */
static long rows[2][WORDS], flag, round_number;
static uint64_t signal_word;
static long sent[WORDS];

static long *next_row(void) {
    round_number++;
    for (int i = 0; i < WORDS; i++) sent[i] = NOISE(long, round_number, me + i);
    return rows[round_number % 2];
}

static void expect_row(void) {
    for (int i = 0; i < WORDS; i++)
        CHECK(rows[round_number % 2][i] == NOISE(long, round_number, left + i));
}

static void by_barrier(void) {
    shmem_long_put_nbi(next_row(), sent, WORDS, right);
    shmem_barrier_all();
    expect_row();
}

static void by_quiet_and_sync(void) {
    shmem_long_put_nbi(next_row(), sent, WORDS, right);
    if (round_number % 2)
        shmem_quiet();
    else
        shmem_pe_quiet(&right, 1);
    shmem_sync_all();
    expect_row();
}

/* With no barrier, a PE must hear that its neighbour has read a row before it writes there again. */
static void acknowledge(void) {
    static long read_by_right;
    shmem_long_atomic_set(&read_by_right, round_number, left);
    shmem_long_wait_until(&read_by_right, SHMEM_CMP_GE, round_number);
}

static void by_signal(void) {
    long *row = next_row();
    shmem_long_put_signal(row, sent, WORDS, &signal_word, round_number, SHMEM_SIGNAL_SET, right);
    shmem_signal_wait_until(&signal_word, SHMEM_CMP_GE, round_number);
    expect_row();
    acknowledge();
}

static void by_fence(void) {
    long *row = next_row();
    shmem_long_put(row, sent, WORDS - 1, right);
    shmem_long_atomic_set(&row[WORDS - 1], sent[WORDS - 1], right);
    shmem_fence();
    shmem_long_atomic_set(&flag, round_number, right);
    shmem_long_wait_until(&flag, SHMEM_CMP_GE, round_number);
    expect_row();
    acknowledge();
}

/* Puts and atomics may take different paths, and a fence must order them both ways. */
static void last_write_wins(void) {
    static long word;
    round_number++;
    shmem_long_p(&word, -1, right);
    shmem_fence();
    shmem_long_atomic_set(&word, -2, right);
    shmem_fence();
    shmem_long_p(&word, round_number, right);
    shmem_quiet();
    CHECK(shmem_long_g(&word, right) == round_number);
}

static void repeat(void (*round)(void), int count) {
    for (int i = rounds(count); i > 0; i--) round();
    shmem_barrier_all();
}

int main(void) {
    start();
    repeat(by_barrier, 10000);
    repeat(by_signal, 10000);
    repeat(by_fence, 2000);
    repeat(by_quiet_and_sync, 2000);
    repeat(last_write_wins, 2000);
    return finish();
}
