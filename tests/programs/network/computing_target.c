/* Operations complete while their target makes no call, and arrive while their origin makes none.
 * A library that waits for a call hangs here. */
#include "../support/test.h"

static long word, counter, flag, reply;

static void compute_until(long *what, long value) {
    while (__atomic_load_n(what, __ATOMIC_ACQUIRE) != value) continue;
}

int main(void) {
    start();
    size_t size = 32 * MIB;
    char *block = allocate(size), *local = malloc(size);
    memset(block, 0, size);
    memset(local, 7, size);
    word = 100 + me;
    shmem_barrier_all();

    int last = npes - 1;
    if (me == 0) {
        CHECK(shmem_long_g(&word, last) == 100 + last);
        CHECK(shmem_long_atomic_fetch_add(&counter, 5, last) == 0);
        shmem_long_p(&word, -1, last);
        shmem_quiet();
        CHECK(shmem_long_g(&word, last) == -1);
        /* More than a socket holds, and then something small enough to be held back. */
        static const long one = 1;
        shmem_putmem_nbi(block, local, size, last);
        shmem_fence();
        shmem_long_put_nbi(&flag, &one, 1, last);
        compute_until(&reply, 1000);
    } else if (me == last) {
        compute_until(&flag, 1);
        CHECK(counter == 5 && memcmp(block, local, size) == 0);
        for (int i = 0; i < 1000; i++) shmem_long_atomic_inc(&reply, 0);
        compute_until(&flag, 2);
    }
    if (me == 0) shmem_long_p(&flag, 2, last);
    shmem_barrier_all();
    free(local);
    return finish();
}
