/* Each PE writes its number into the next PE's memory. */
#include <shmem.h>
#include <stdio.h>

/* Global and static variables are symmetric: every PE has one, and can reach the others'. */
static int sender = -1;

int main(void) {
    shmem_init();
    int me = shmem_my_pe();
    int npes = shmem_n_pes();

    shmem_int_p(&sender, me, (me + 1) % npes);
    shmem_barrier_all();
    printf("PE %d of %d: hello from PE %d\n", me, npes, sender);

    shmem_finalize();
    return 0;
}
