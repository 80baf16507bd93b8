/* Starts from half of MPI's world, and then from an id. It is C, and links no CUDA. */
#include <mpi.h>
#include <nvshmemx.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "false: %s\n", #condition), exit(1)))

static void add_up_and_leave(MPI_Comm communicator, int own) {
    int rank, size, expected;
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &size);
    MPI_Allreduce(&own, &expected, 1, MPI_INT, MPI_SUM, communicator);
    CHECK(nvshmem_my_pe() == rank && nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == size);
    int *word = nvshmem_malloc(sizeof *word);
    nvshmem_int_p(word, own, rank);
    nvshmem_barrier_all();
    nvshmem_int_sum_reduce(NVSHMEM_TEAM_WORLD, word, word, 1);
    CHECK(nvshmem_int_g(word, rank) == expected);
    nvshmem_finalize();
}

int main(void) {
    int rank, size;
    MPI_Comm half;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);

    /* Programs leave the other fields as they find them. */
    nvshmemx_init_attr_t attributes;
    memset(&attributes, 0xa5, sizeof attributes);
    attributes.mpi_comm = &half;
    CHECK(!nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes));
    add_up_and_leave(half, rank + 1);

    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    CHECK(rank != 0 || !nvshmemx_get_uniqueid(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    nvshmemx_set_attr_uniqueid_args(rank, size, &id, &attributes);
    CHECK(!nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes));
    add_up_and_leave(MPI_COMM_WORLD, rank + 1);
    MPI_Finalize();
    printf("PE %d passed\n", rank);
}
