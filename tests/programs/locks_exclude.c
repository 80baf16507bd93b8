/* A lock admits one PE at a time, and clearing it completes that PE's puts. */
#include "support/typed.h"

static void count_under_lock(void) {
    long *lock = (long *)arena, *other = lock + 1, *counter = lock + 2;
    int each = rounds(500);
    *lock = *other = *counter = 0;
    shmem_barrier_all();

    if (me == 0) shmem_set_lock(lock);
    shmem_barrier_all();
    if (me != 0) CHECK(shmem_test_lock(lock) == 1);
    if (me == npes - 1) {
        CHECK(shmem_test_lock(other) == 0);
        shmem_clear_lock(other);
    }
    shmem_barrier_all();
    if (me == 0) shmem_clear_lock(lock);

    for (int i = 0; i < each; i++) {
        if ((i + me) % 4)
            shmem_set_lock(lock);
        else
            while (shmem_test_lock(lock)) {}
        shmem_long_p(counter, shmem_long_g(counter, npes / 2) + 1, npes / 2);
        shmem_clear_lock(lock);
    }
    shmem_barrier_all();
    if (me == npes / 2) CHECK(*counter == (long)each * npes);
}

int main(void) {
    start();
    in_heap_and_static(count_under_lock);
    return finish();
}
