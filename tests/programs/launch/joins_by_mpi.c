/* The even and the odd ranks are a job each, and then all are one. */
#include <mpi.h>
#include <shmemx.h>

#include "../support/test.h"

static void add_up_world_ranks(MPI_Comm communicator, int world_rank) {
    static int own, sum;
    int rank, size, expected;
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &size);
    shmemx_init_attr_t attr = {.mpi_comm = &communicator};
    CHECK(shmemx_init_attr(SHMEMX_INIT_WITH_MPI_COMM, &attr) == SHMEMX_SUCCESS);
    CHECK(shmem_my_pe() == rank && shmem_n_pes() == size);
    own = world_rank;
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &sum, &own, 1);
    MPI_Allreduce(&own, &expected, 1, MPI_INT, MPI_SUM, communicator);
    CHECK(sum == expected);
    shmem_finalize();
}

int main(void) {
    MPI_Comm half;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, -me, &half);
    add_up_world_ranks(half, me);
    add_up_world_ranks(MPI_COMM_WORLD, me);
    MPI_Finalize();
    return passed();
}
