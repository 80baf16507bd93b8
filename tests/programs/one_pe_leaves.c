/* PE 0 leaves by argv[1], with status argv[2], while the others wait in a barrier. */
#include "support/test.h"

int main(int argc, char **argv) {
    CHECK(argc == 3);
    start();
    if (me == 0) {
        printf("last words\n");
        if (strcmp(argv[1], "shmem_global_exit") == 0) shmem_global_exit(atoi(argv[2]));
        if (strcmp(argv[1], "shmem_finalize") == 0) shmem_finalize();
        exit(atoi(argv[2]));
    }
    shmem_barrier_all();
    printf("past the barrier\n");
    return finish();
}
