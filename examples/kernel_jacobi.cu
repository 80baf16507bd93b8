/*
 * Jacobi's method for Laplace's equation, with the halo exchange inside the kernel. Build it as
 * kernel_ring.cu says.
 *
 * Each PE owns a band of rows. After a step the block that computed the band's first or last row
 * puts it to the neighbour with a signal, and in the next step the block that needs a halo waits
 * for it. The host only launches. The grid starts as a product of sines, which each step shrinks
 * by a known factor; the program checks its answer against that.
 */
#include <math.h>

#include <vector>

#include "on_gpu.h"

enum { COLUMNS = 256, ROWS = 64, STEPS = 50 };

/* With the edges, which stay zero, and a halo above and below. */
typedef double Band[ROWS + 2][COLUMNS + 2];

struct Shared {
    Band bands[2];
    /* The last step whose row has arrived from each neighbour. */
    uint64_t from_above, from_below;
};

/* A block for each row, and a thread for each column. */
__global__ void relax(Shared *shared, int step) {
    Band &old = shared->bands[(step - 1) % 2], &next = shared->bands[step % 2];
    int me = shmemg_my_pe(), y = blockIdx.x + 1, x = threadIdx.x + 1;
    bool is_top = y == 1 && me > 0, is_bottom = y == ROWS && me < shmemg_n_pes() - 1;

    if (x == 1 && (is_top || is_bottom))
        shmemg_signal_wait_until(is_top ? &shared->from_above : &shared->from_below, SHMEM_CMP_GE,
                                 step - 1);
    __syncthreads();
    next[y][x] = (old[y - 1][x] + old[y + 1][x] + old[y][x - 1] + old[y][x + 1]) / 4;

    if (is_top)
        shmemg_double_put_signal_tg(next[ROWS + 1], next[y], COLUMNS + 2, &shared->from_below, step,
                                    SHMEM_SIGNAL_SET, me - 1);
    if (is_bottom)
        shmemg_double_put_signal_tg(next[0], next[y], COLUMNS + 2, &shared->from_above, step,
                                    SHMEM_SIGNAL_SET, me + 1);
}

int main() {
    shmemx_space_t space = start_on_gpu(2 * sizeof(Shared));
    Shared *shared = (Shared *)shmemx_space_calloc(space, 1, sizeof *shared);
    check(!shared);
    double across = M_PI / (COLUMNS + 1), down = M_PI / (ROWS * shmem_n_pes() + 1);
    auto initial = [&](int y, int x) {
        return sin((shmem_my_pe() * ROWS + y) * down) * sin(x * across);
    };

    std::vector<double> band((ROWS + 2) * (COLUMNS + 2));
    for (int y = 0; y < ROWS + 2; y++)
        for (int x = 1; x <= COLUMNS; x++)
            band[y * (COLUMNS + 2) + x] = initial(y, x);
    check(shmemx_memcpy(shared->bands[0], band.data(), sizeof(Band)));

    for (int step = 1; step <= STEPS; step++)
        relax<<<ROWS, COLUMNS>>>(shared, step);
    finish_kernels();

    check(shmemx_memcpy(band.data(), shared->bands[STEPS % 2], sizeof(Band)));
    double factor = pow((cos(across) + cos(down)) / 2, STEPS), error = 0;
    for (int y = 1; y <= ROWS; y++)
        for (int x = 1; x <= COLUMNS; x++)
            error += fabs(band[y * (COLUMNS + 2) + x] - factor * initial(y, x));
    bool is_right = error < 1e-9;
    printf("PE %d is off by %.1e: %s\n", shmem_my_pe(), error, is_right ? "right" : "WRONG");
    shmem_finalize();
    return !is_right;
}
