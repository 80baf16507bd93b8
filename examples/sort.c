/*
 * A distributed bucket sort. Each PE ends with one range of the keys, in order.
 *
 * A PE groups its keys by owner, reserves room at each owner with a fetch-add, and puts them there.
 * Then it sorts what it got by counting. The program checks the order, and that the keys' number
 * and sum are what they were.
 *
 *     oshcc -O2 sort.c -o sort && oshrun -n 4 ./sort [KEYS_PER_PE]
 */
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { KEY_BITS = 16, KEYS = 1 << KEY_BITS };

static unsigned long received;

static void require(int holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "sort: %s\n", otherwise);
    shmem_global_exit(1);
}

static uint32_t next_key(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> (64 - KEY_BITS);
}

static int owner(uint32_t key, int npes) { return (uint64_t)key * npes >> KEY_BITS; }

static void distribute(uint32_t *inbox, size_t room, const uint32_t *keys, size_t count) {
    int me = shmem_my_pe(), npes = shmem_n_pes();
    size_t *starts = calloc(npes + 1, sizeof *starts);
    uint32_t *grouped = malloc(count * sizeof *grouped);
    require(starts && grouped, "no memory");
    for (size_t i = 0; i < count; i++) starts[owner(keys[i], npes)]++;
    for (int pe = 1; pe <= npes; pe++) starts[pe] += starts[pe - 1];
    for (size_t i = 0; i < count; i++) grouped[--starts[owner(keys[i], npes)]] = keys[i];

    for (int turn = 0; turn < npes; turn++) {
        int pe = (me + turn) % npes;
        size_t length = starts[pe + 1] - starts[pe];
        size_t at = shmem_ulong_atomic_fetch_add(&received, length, pe);
        require(at + length <= room, "the keys are too uneven");
        shmem_put32_nbi(inbox + at, grouped + starts[pe], length, pe);
    }
    shmem_barrier_all();
    free(grouped);
    free(starts);
}

static void counting_sort(uint32_t *keys, size_t count) {
    static uint32_t times[KEYS];
    for (size_t i = 0; i < count; i++) times[keys[i]]++;
    for (uint32_t key = 0; key < KEYS; key++)
        for (uint32_t left = times[key]; left > 0; left--) *keys++ = key;
}

int main(int argc, char **argv) {
    static unsigned long lost_keys, lost_sum, misplaced;
    long count = argc > 1 ? atol(argv[1]) : 4000000;
    shmem_init();
    int me = shmem_my_pe(), npes = shmem_n_pes();
    require(count > 0, "give a positive number of keys");
    size_t room = count + count / 8 + 1024;
    uint32_t *inbox = shmem_malloc(room * sizeof *inbox), *keys = malloc(count * sizeof *keys);
    require(inbox && keys, "no memory");

    uint64_t state = me, sum = 0, wrong = 0;
    for (long i = 0; i < count; i++) sum += keys[i] = next_key(&state);
    distribute(inbox, room, keys, count);
    counting_sort(inbox, received);

    for (size_t i = 0; i < received; i++) {
        wrong += owner(inbox[i], npes) != me || (i > 0 && inbox[i - 1] > inbox[i]);
        sum -= inbox[i];
    }
    shmem_ulong_atomic_add(&lost_keys, count - received, 0);
    shmem_ulong_atomic_add(&lost_sum, sum, 0);
    shmem_ulong_atomic_add(&misplaced, wrong, 0);
    shmem_barrier_all();

    int correct = lost_keys == 0 && lost_sum == 0 && misplaced == 0;
    if (me == 0)
        printf("%ld keys on each of %d PEs: %s\n", count, npes, correct ? "correct" : "WRONG");
    free(keys);
    shmem_free(inbox);
    shmem_finalize();
    return !correct;
}
