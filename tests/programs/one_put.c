/* The least that uses a transport: each PE writes to its neighbour. */
#include "support/test.h"

int main(void) {
    static int from = -1;
    start();
    shmem_int_p(&from, me, right);
    shmem_barrier_all();
    CHECK(from == left);
    return finish();
}
