/* A large array that nobody has touched takes no memory, after start-up or a fork. */
#include "support/child.h"
#include "support/resident.h"

static char array[512 * MIB] __attribute__((aligned(65536)));

int main(void) {
    array[100 * MIB] = 1;
    start();
    shmem_char_p(&array[300 * MIB], 2, right);
    shmem_barrier_all();
    pid_t child = fork();
    CHECK(array[100 * MIB] == 1 && array[300 * MIB] == 2);
    CHECK(resident(array, sizeof array) < 16 * MIB);
    if (child == 0) exit(0);
    expect_clean_exit(child);
    return finish();
}
