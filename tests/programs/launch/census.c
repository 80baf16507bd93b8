/* Each PE says how many the job has, and how many of them share its memory. */
#include "../support/test.h"

#include <sys/stat.h>

int main(void) {
    struct stat file;
    start();
    /* A stream that was closed must not have become a connection of the library's. */
    for (int number = 0; number < 3; number++)
        CHECK(fstat(number, &file) != 0 || !S_ISSOCK(file.st_mode));
    printf("%d PEs, %d here\n", npes, shmem_team_n_pes(SHMEM_TEAM_SHARED));
    shmem_finalize();
    return 0;
}
