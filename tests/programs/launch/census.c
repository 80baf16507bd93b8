/* Each PE says how many the job has, and how many of them share its memory. */
#include "../support/test.h"

int main(void) {
    start();
    printf("%d PEs, %d here\n", npes, shmem_team_n_pes(SHMEM_TEAM_SHARED));
    shmem_finalize();
    return 0;
}
