/* Barriers, lock hand-offs and waits, for more PEs than cores: a PE that only spins takes hours. */
#include "support/test.h"

static long lock, counter, token;

int main(void) {
    start();
    int total = rounds(10000), each = total / npes + 1;
    for (int i = 0; i < total; i++) shmem_barrier_all();

    for (int i = 0; i < each; i++) {
        shmem_set_lock(&lock);
        shmem_long_p(&counter, shmem_long_g(&counter, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }

    /* One token goes round the ring, by waiting on odd laps and by polling on even ones. */
    if (me == npes - 1) shmem_long_atomic_inc(&token, 0);
    for (int lap = 1; lap <= 2 * each; lap++) {
        if (lap % 2)
            shmem_long_wait_until(&token, SHMEM_CMP_GE, lap);
        else
            while (!shmem_long_test(&token, SHMEM_CMP_GE, lap)) {}
        shmem_long_atomic_inc(&token, right);
    }
    shmem_barrier_all();
    CHECK(token == 2 * each + (me == 0));
    CHECK(me != 0 || counter == (long)each * npes);
    return finish();
}
