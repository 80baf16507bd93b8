/* The routines that the collective kernels call, as MPI's. With this in place of shmem.h, an MPI
 * library runs the very same loops and checks. Its errors end the job. */
#include <malloc.h>
#include <mpi.h>
#include <stdlib.h>

#define SHMEM_MAJOR_VERSION 1
#define SHMEM_MINOR_VERSION 4
enum { SHMEM_SYNC_SIZE = 1, SHMEM_SYNC_VALUE = 0, SHMEM_REDUCE_MIN_WRKDATA_SIZE = 1 };

static int mpi_rank, mpi_size, *mpi_counts, *mpi_starts;

#define shmem_finalize() MPI_Finalize()
#define shmem_my_pe() mpi_rank
#define shmem_n_pes() mpi_size
#define shmem_align(alignment, bytes) memalign(alignment, bytes)

#define shmem_barrier_all() MPI_Barrier(MPI_COMM_WORLD)
#define shmem_barrier(first, stride, size, psync) ((void)(psync), shmem_barrier_all())
#define shmem_broadcast64(dest, source, words, root, ...)                                          \
    MPI_Bcast(mpi_rank == (root) ? (source) : (dest), words, MPI_LONG, root, MPI_COMM_WORLD)
#define shmem_long_sum_to_all(dest, source, words, ...)                                            \
    MPI_Allreduce(source, dest, words, MPI_LONG, MPI_SUM, MPI_COMM_WORLD)
#define shmem_fcollect64(dest, source, words, ...)                                                 \
    MPI_Allgather(source, words, MPI_LONG, dest, words, MPI_LONG, MPI_COMM_WORLD)
#define shmem_collect64(dest, source, words, ...) mpi_collect(dest, source, words)
#define shmem_alltoall64(dest, source, words, ...)                                                 \
    MPI_Alltoall(source, words, MPI_LONG, dest, words, MPI_LONG, MPI_COMM_WORLD)

static void shmem_init(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &mpi_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &mpi_size);
    mpi_counts = calloc(mpi_size, sizeof(int));
    mpi_starts = calloc(mpi_size, sizeof(int));
}

/* No caller of a collect knows the others' lengths, and MPI must be told them. */
static void mpi_collect(long *dest, const long *source, int words)
{
    MPI_Allgather(&words, 1, MPI_INT, mpi_counts, 1, MPI_INT, MPI_COMM_WORLD);
    for (int rank = 1; rank < mpi_size; rank++)
        mpi_starts[rank] = mpi_starts[rank - 1] + mpi_counts[rank - 1];
    MPI_Allgatherv(source, words, MPI_LONG, dest, mpi_counts, mpi_starts, MPI_LONG, MPI_COMM_WORLD);
}
