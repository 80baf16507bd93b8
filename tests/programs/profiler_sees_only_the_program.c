/* A tool replaces some routines. It sees the program's calls, and none from inside the library. */
#include <pshmem.h>

#include "support/test.h"

static int puts_seen, quiets_seen, barriers_seen;
static long word;

void shmem_long_put(long *dest, const long *source, size_t nelems, int pe) {
    puts_seen++;
    pshmem_long_put(dest, source, nelems, pe);
}

void shmem_quiet(void) {
    quiets_seen++;
    pshmem_quiet();
}

void shmem_barrier_all(void) {
    barriers_seen++;
    pshmem_barrier_all();
}

int main(void) {
    static long lock;
    long value = 5;
    start();
    shmem_pcontrol(1);
    shmem_pcontrol(2, "more", 1.5);
    shmem_free(allocate(8));
    shmem_set_lock(&lock);
    shmem_long_put(&word, &value, 1, right);
    shmem_clear_lock(&lock);
    shmem_put(&word, &value, 1, right);
    shmem_quiet();
    shmem_barrier_all();
    CHECK(word == 5 && p_my_pe() == me);
    shmem_finalize();
    CHECK(puts_seen == 2 && quiets_seen == 1 && barriers_seen == 1);
    return passed();
}
