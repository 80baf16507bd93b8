/* Atomics on half of an 8-byte word leave the other half to its owner's plain stores. One that
 * rewrote the whole word would undo some of them. */
#include "../support/test.h"

static struct {
    _Alignas(8) uint32_t half[2];
} pairs[2];
static long finished;

int main(void) {
    start();
    CHECK(npes > 1);
    uint32_t each = rounds(5000), stores = 0;
    shmem_barrier_all();

    /* Pair i has its atomic in half i. */
    if (me == 0) {
        volatile uint32_t *upper = &pairs[0].half[1], *lower = &pairs[1].half[0];
        while (__atomic_load_n(&finished, __ATOMIC_ACQUIRE) != npes - 1) {
            CHECK(*upper == stores && *lower == stores);
            stores++;
            *upper = stores;
            *lower = stores;
        }
        CHECK(*upper == stores && *lower == stores);
        CHECK(pairs[0].half[0] == each * (npes - 1) && pairs[1].half[1] == 0);
    } else {
        for (uint32_t i = 0; i < each; i++) {
            shmem_uint32_atomic_inc(&pairs[0].half[0], 0);
            shmem_uint32_atomic_xor(&pairs[1].half[1], NOISE(uint32_t, me, i), 0);
            shmem_uint32_atomic_fetch_xor(&pairs[1].half[1], NOISE(uint32_t, me, i), 0);
        }
        shmem_fence();
        shmem_long_atomic_inc(&finished, 0);
    }
    return finish();
}
