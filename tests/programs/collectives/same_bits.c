/* Every PE gets the same bits from a sum whose rounding depends on its order. */
#include <math.h>

#include "../support/test.h"

int main(void) {
    static const size_t counts[] = {1, 3, 7, 8, 500, 3001, 70001};
    size_t most = counts[LENGTH(counts) - 1];
    start();
    double *source = allocate(most * sizeof *source), *dest = allocate(most * sizeof *dest);
    double *first = malloc(most * sizeof *first);
    for (size_t size = 0; size < LENGTH(counts); size++) {
        size_t count = counts[size];
        for (size_t i = 0; i < count; i++) source[i] = (double)(noise(me, i) >> 11) / (1 + noise(i, me) % 1000);
        CHECK(shmem_double_sum_reduce(SHMEM_TEAM_WORLD, dest, source, count) == 0);
        shmem_sync_all();
        shmem_double_get(first, dest, count, 0);
        CHECK(memcmp(first, dest, count * sizeof *dest) == 0);
        for (size_t i = 0; i < count; i++) {
            double sum = 0;
            for (int pe = 0; pe < npes; pe++) sum += (double)(noise(pe, i) >> 11) / (1 + noise(i, pe) % 1000);
            CHECK(fabs(dest[i] - sum) <= 1e-12 * sum);
        }
        shmem_sync_all();
    }
    return finish();
}
