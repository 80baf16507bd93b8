/* usage: with_mpi ORDER
 * Each letter is a step: M and S initialize MPI and OpenSHMEM, m and s finalize them. After every
 * step, each library that is up has to add the ranks correctly. With -DUNAWARE, MPI may have one. */
#include <mpi.h>
#include <shmem.h>
#include <stdio.h>

static int mpi_adds(void) {
    int rank, size, sum;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
#ifndef UNAWARE
    if (size == 1) return 0;
#endif
    return sum == size * (size - 1) / 2;
}

static int shmem_adds(void) {
    int size = shmem_n_pes(), *words = shmem_calloc(2, sizeof *words);
    words[0] = shmem_my_pe();
    shmem_barrier_all();
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &words[1], &words[0], 1);
    int sum = words[1];
    shmem_free(words);
    return size > 1 && sum == size * (size - 1) / 2;
}

int main(int argc, char **argv) {
    int has_mpi = 0, has_shmem = 0;
    for (const char *step = argv[1]; *step; step++) {
        if (*step == 'M') has_mpi = 1, MPI_Init(&argc, &argv);
        if (*step == 'm') has_mpi = 0, MPI_Finalize();
        if (*step == 'S') has_shmem = 1, shmem_init();
        if (*step == 's') has_shmem = 0, shmem_finalize();
        if ((has_mpi && !mpi_adds()) || (has_shmem && !shmem_adds())) return 2;
    }
    /* In one write, since MPICH makes stdout unbuffered and Hydra mixes pieces of lines. */
    fputs("both added up\n", stdout);
    return 0;
}
