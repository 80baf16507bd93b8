/*
 * Heat spreading through a square plate whose edges are held at zero.
 *
 * Each PE owns a band of rows, and after every step sends its first and last to its neighbours
 * with a signal, so the loop needs no barrier. The plate starts as a product of sines, which each
 * step shrinks by a known factor; the program checks its answer against that.
 *
 *     oshcc -O2 heat.c -o heat -lm && oshrun -n 4 ./heat
 */
#include <math.h>
#include <shmem.h>
#include <stdio.h>

enum { SIDE = 256, STEPS = 1000 };
static const double RATE = 0.2;

/* A row, with the cold edge at each end. */
typedef double row[SIDE + 2];

/* The last step for which the row from each neighbour has arrived. */
static uint64_t from_above, from_below;

static double angle(void) { return acos(-1.0) / (SIDE + 1); }

static double initial(int y, int x) { return sin(y * angle()) * sin(x * angle()); }

static int rows_before(int pe) { return pe * SIDE / shmem_n_pes(); }

static int rows_of(int pe) { return rows_before(pe + 1) - rows_before(pe); }

/* Rows 1 to `rows` of a band are the PE's own; row 0 and row `rows` + 1 are its neighbours'. */
static void exchange(row *band, uint64_t step) {
    int me = shmem_my_pe(), above = me - 1, below = me + 1;
    int has_above = above >= 0, has_below = below < shmem_n_pes();
    if (has_above)
        shmem_double_put_signal(band[rows_of(above) + 1], band[1], SIDE + 2, &from_below, step,
                                SHMEM_SIGNAL_SET, above);
    if (has_below)
        shmem_double_put_signal(band[0], band[rows_of(me)], SIDE + 2, &from_above, step,
                                SHMEM_SIGNAL_SET, below);
    /* Keeps the next step's signal behind this one's. */
    shmem_fence();
    if (has_above) shmem_signal_wait_until(&from_above, SHMEM_CMP_GE, step);
    if (has_below) shmem_signal_wait_until(&from_below, SHMEM_CMP_GE, step);
}

static void diffuse(row *next, row *now, int rows) {
    for (int y = 1; y <= rows; y++) {
        for (int x = 1; x <= SIDE; x++) {
            double around = now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1];
            next[y][x] = now[y][x] + RATE * (around - 4 * now[y][x]);
        }
    }
}

int main(void) {
    shmem_init();
    int me = shmem_my_pe(), npes = shmem_n_pes();
    int rows = rows_of(me), offset = rows_before(me);

    /* Symmetric blocks have one size on all PEs, so allow for the tallest band. */
    row *bands[2];
    for (int i = 0; i < 2; i++) bands[i] = shmem_calloc(SIDE / npes + 3, sizeof(row));
    if (npes > SIDE || !bands[0] || !bands[1]) {
        if (me == 0) fprintf(stderr, "heat: cannot share %d rows among %d PEs\n", SIDE, npes);
        shmem_finalize();
        return 1;
    }

    for (int y = 1; y <= rows; y++)
        for (int x = 1; x <= SIDE; x++) bands[0][y][x] = initial(offset + y, x);
    for (int step = 0; step < STEPS; step++) {
        exchange(bands[step % 2], step + 1);
        diffuse(bands[(step + 1) % 2], bands[step % 2], rows);
    }

    static double error, worst;
    double decay = pow(1 - 4 * RATE * (1 - cos(angle())), STEPS);
    for (int y = 1; y <= rows; y++)
        for (int x = 1; x <= SIDE; x++)
            error = fmax(error, fabs(bands[STEPS % 2][y][x] - decay * initial(offset + y, x)));
    shmem_double_max_reduce(SHMEM_TEAM_WORLD, &worst, &error, 1);

    int correct = worst < 1e-10;
    if (me == 0)
        printf("%d steps on %d PEs: largest error %.1e, %s\n", STEPS, npes, worst,
               correct ? "correct" : "WRONG");
    shmem_free(bands[0]);
    shmem_free(bands[1]);
    shmem_finalize();
    return !correct;
}
