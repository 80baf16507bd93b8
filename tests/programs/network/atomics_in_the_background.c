/* For two PEs on one machine. Non-blocking atomics of every kind return while their target is
 * frozen, and then arrive, in the order of their fences, while neither PE makes a call. */
#include "../support/test.h"

#include <signal.h>

static uint64_t wide = 0xf0, last;
static uint32_t narrow = 0xf0;
static int process;

static int is_frozen(int id) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", id);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1 && fclose(file) == 0);
    return state == 'T';
}

static void compute_until(uint64_t value) {
    while (__atomic_load_n(&last, __ATOMIC_ACQUIRE) != value) usleep(100);
}

/* Each leaves another value if it trades places with a neighbour. */
#define CHAIN(N, old, word)                                                     \
    shmem##N##_atomic_fetch_xor_nbi(&old[0], word, 0x3c, 1), shmem_fence();     \
    shmem##N##_atomic_fetch_add_nbi(&old[1], word, 5, 1), shmem_fence();        \
    shmem##N##_atomic_fetch_and_nbi(&old[2], word, 0x91, 1), shmem_fence();     \
    shmem##N##_atomic_fetch_or_nbi(&old[3], word, 6, 1), shmem_fence();         \
    shmem##N##_atomic_compare_swap_nbi(&old[4], word, 0x97, 7, 1), shmem_fence(); \
    shmem##N##_atomic_swap_nbi(&old[5], word, 8, 1), shmem_fence();             \
    shmem##N##_p(word, 9, 1), shmem_fence();                                    \
    shmem##N##_atomic_fetch_inc_nbi(&old[6], word, 1), shmem_fence();

int main(void) {
    start();
    CHECK(npes == 2);
    process = getpid();
    shmem_barrier_all();
    int target = shmem_int_g(&process, 1);
    shmem_barrier_all();

    if (me == 0) {
        uint32_t narrow_old[7];
        uint64_t wide_old[7], wanted[7] = {0xf0, 0xcc, 0xd1, 0x91, 0x97, 7, 9};
        while (!is_frozen(target)) usleep(1000);
        CHAIN(_uint32, narrow_old, &narrow)
        CHAIN(_uint64, wide_old, &wide)
        shmem_uint64_atomic_set(&last, 1, 1);
        CHECK(is_frozen(target) && kill(target, SIGCONT) == 0);
        compute_until(2);
        shmem_quiet();
        for (size_t i = 0; i < LENGTH(wanted); i++)
            CHECK(narrow_old[i] == wanted[i] && wide_old[i] == wanted[i]);
    } else {
        shmem_quiet();
        raise(SIGSTOP);
        compute_until(1);
        CHECK(narrow == 10 && wide == 10);
        shmem_uint64_atomic_or(&last, 2, 0);
    }
    return finish();
}
