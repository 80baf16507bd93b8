/* A large array that nobody has touched takes no memory, after start-up or a fork. */
#include <sys/mman.h>

#include "support/child.h"

static char array[512 * MIB] __attribute__((aligned(65536)));

static size_t committed(void) {
    size_t page = sysconf(_SC_PAGESIZE), total = 0;
    unsigned char *resident = malloc(sizeof array / page);
    CHECK(resident && mincore(array, sizeof array, resident) == 0);
    for (size_t i = 0; i < sizeof array / page; i++) total += (resident[i] & 1) * page;
    free(resident);
    return total;
}

int main(void) {
    array[100 * MIB] = 1;
    start();
    shmem_char_p(&array[300 * MIB], 2, right);
    shmem_barrier_all();
    pid_t child = fork();
    CHECK(array[100 * MIB] == 1 && array[300 * MIB] == 2);
    CHECK(committed() < 16 * MIB);
    if (child == 0) exit(0);
    expect_clean_exit(child);
    return finish();
}
