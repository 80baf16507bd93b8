/* Over a transport that holds puts back, a fence leaves some outstanding, though a device and a
 * space are in use. A get shows that, since nothing orders it. */
#include "../support/kinds.h"

int main(void) {
    static long word;
    int outstanding = 0;
    start();
    long *on_device = zeros_in(new_space(SHMEM_TEAM_WORLD, own_kind(), MIB), sizeof(long));
    shmem_long_p(on_device, 1, me);
    shmem_quiet();
    for (long round = 1; round <= 20; round++) {
        shmem_long_p(&word, round, right);
        shmem_fence();
        outstanding += shmem_long_g(&word, right) != round;
    }
    shmem_quiet();
    CHECK(outstanding > 0 && shmem_long_g(&word, right) == 20);
    return finish();
}
