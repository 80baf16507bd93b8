/*
 * A halo exchange in GPU memory: a picture drifts down a ring of PEs, one row each step.
 *
 * Each PE has a band of rows on its device, under a halo row. In a step it sends its last row to
 * the halo of the next PE, with a signal, and moves its band down. The rows never visit the host
 * until the end, when each PE checks that it has the part of the picture that it should.
 *
 * The move is a copy, so that one C program runs on any vendor; a solver launches its kernel there.
 *
 *     oshcc -O2 gpu_halo.c -o gpu_halo && oshrun -n 4 ./gpu_halo cuda      (or hip, or ze)
 */
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 1024, ROWS = 16, STEPS = 101 };

typedef int row[WIDTH];

/* Steps read one band and write the other. */
struct band {
    row halo, rows[ROWS];
};

static void require(int succeeded) {
    if (!succeeded) {
        fprintf(stderr, "gpu_halo: %s\n", shmemx_last_error());
        shmem_global_exit(1);
    }
}

static int pixel(int y, int x) { return y * WIDTH + x; }

int main(int argc, char **argv) {
    const char *device_class = argc > 1 ? argv[1] : SHMEMX_CLASS_CUDA;
    shmem_init();
    int me = shmem_my_pe(), pes = shmem_n_pes(), height = pes * ROWS;
    int above = (me + pes - 1) % pes, below = (me + 1) % pes;

    int devices;
    shmemx_kind_t kind;
    shmemx_space_t space;
    require(shmemx_device_count(device_class, &devices) == SHMEMX_SUCCESS);
    shmemx_kind_args_t device = {.device = me % devices};
    require(shmemx_kind_create(device_class, &device, 0, &kind) == SHMEMX_SUCCESS);
    require(shmemx_space_create(SHMEM_TEAM_WORLD, kind, 1 << 20, &space) == SHMEMX_SUCCESS);
    struct band *bands = shmemx_space_malloc(space, 2 * sizeof *bands);
    require(bands != NULL);

    static row picture[ROWS];
    for (int y = 0; y < ROWS; y++)
        for (int x = 0; x < WIDTH; x++)
            picture[y][x] = pixel(me * ROWS + y, x);
    require(shmemx_memcpy(bands[0].rows, picture, sizeof picture) == SHMEMX_SUCCESS);

    /* The CPU waits on these, so they are in host memory: the last step for which this PE's halo
     * has arrived, and the last that the PE below has finished. */
    static uint64_t arrived, finished_below;
    for (uint64_t step = 1; step <= STEPS; step++) {
        struct band *old = &bands[(step - 1) % 2], *next = &bands[step % 2];
        /* That halo was last read two steps ago. */
        if (step > 2)
            shmem_signal_wait_until(&finished_below, SHMEM_CMP_GE, step - 2);
        shmem_putmem_signal(old->halo, old->rows[ROWS - 1], sizeof(row), &arrived, step,
                            SHMEM_SIGNAL_SET, below);
        shmem_signal_wait_until(&arrived, SHMEM_CMP_GE, step);
        require(shmemx_memcpy(next->rows, old, sizeof next->rows) == SHMEMX_SUCCESS);
        shmem_signal_set(&finished_below, step, above);
    }

    static int wrong, wrong_anywhere;
    require(shmemx_memcpy(picture, bands[STEPS % 2].rows, sizeof picture) == SHMEMX_SUCCESS);
    for (int y = 0; y < ROWS; y++) {
        int origin = (me * ROWS + y + height - STEPS % height) % height;
        for (int x = 0; x < WIDTH; x++)
            wrong += picture[y][x] != pixel(origin, x);
    }
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &wrong_anywhere, &wrong, 1);
    if (me == 0)
        printf("%d steps on %d PEs in %s memory: %d pixels are wrong\n", STEPS, pes, device_class,
               wrong_anywhere);

    /* This destroys the space and the kind too. */
    shmem_finalize();
    return wrong_anywhere != 0;
}
