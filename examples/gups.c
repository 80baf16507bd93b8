/*
 * Random access (GUPS): every PE updates random words of a table that is spread over all of them.
 *
 * An update is an atomic exclusive or. So after one pass the table's words, combined, equal the
 * updates combined, and a second pass of the same updates clears it. The program checks both.
 *
 *     oshcc -O2 gups.c -o gups && oshrun -n 4 ./gups [UPDATES_PER_PE]
 */
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { WORDS_PER_PE = 1 << 17 };

static uint64_t next_random(uint64_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 7;
    return *state ^= *state << 17;
}

/* Returns its updates, combined. */
static uint64_t pass(uint64_t *table, long updates) {
    uint64_t state = 0x9e3779b97f4a7c15 * (shmem_my_pe() + 1), npes = shmem_n_pes(), all = 0;
    shmem_barrier_all();
    for (long i = 0; i < updates; i++) {
        uint64_t value = next_random(&state);
        shmem_uint64_atomic_xor(&table[value % WORDS_PER_PE], value, (value >> 32) * npes >> 32);
        all ^= value;
    }
    shmem_barrier_all();
    return all;
}

int main(int argc, char **argv) {
    static uint64_t imbalance, left_over;
    long updates = argc > 1 ? atol(argv[1]) : 4000000;
    shmem_init();
    uint64_t *table = shmem_calloc(WORDS_PER_PE, sizeof *table);
    if (!table || updates < 1) {
        fprintf(stderr, "gups: %s\n", table ? "give a positive number of updates" : "no memory");
        shmem_global_exit(1);
    }

    uint64_t combined = pass(table, updates), bits = 0;
    for (int i = 0; i < WORDS_PER_PE; i++) combined ^= table[i];
    shmem_uint64_atomic_xor(&imbalance, combined, 0);
    pass(table, updates);
    for (int i = 0; i < WORDS_PER_PE; i++) bits |= table[i];
    shmem_uint64_atomic_or(&left_over, bits, 0);
    shmem_barrier_all();

    int correct = imbalance == 0 && left_over == 0;
    if (shmem_my_pe() == 0)
        printf("%ld updates twice on each of %d PEs: %s\n", updates, shmem_n_pes(),
               correct ? "correct" : "WRONG");
    shmem_free(table);
    shmem_finalize();
    return !correct;
}
