/* A program in the style of 1.0. PEs that return early still serve the one that is late. */
#include <mpp/shmem.h>

#include "support/blocks.h"

static long word;

int main(void) {
    start_pes(0);
    start_pes(0);
    take_place(_my_pe(), _num_pes());
    CHECK(me == shmem_my_pe() && npes == shmem_n_pes());

    void *block = shmalloc(100), *aligned = shmemalign(4096, 100);
    expect_symmetric(block, 100);
    expect_symmetric(block = shrealloc(block, 9000), 9000);
    expect_symmetric(aligned, 100);
    CHECK((uintptr_t)aligned % 4096 == 0);
    shfree(block);
    shfree(aligned);

    shmem_clear_cache_inv();
    shmem_set_cache_inv();
    shmem_clear_cache_line_inv(&word);
    shmem_set_cache_line_inv(&word);
    shmem_udcflush();
    shmem_udcflush_line(&word);

    word = 7 + me;
    shmem_barrier_all();
    if (me == 0) {
        usleep(50000);
        CHECK(shmem_long_g(&word, left) == 7 + left);
    }
    return passed();
}
