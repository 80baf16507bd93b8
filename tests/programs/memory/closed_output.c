/* With argv[1] it closes the standard descriptors itself; otherwise it was started without them. */
#include <errno.h>

#include "../support/test.h"

static volatile long variables[4096] = {1};

int main(int argc, char **argv) {
    (void)argv;
    for (int number = 0; argc > 1 && number <= 2; number++) close(number);
    start();
    long *block = shmem_calloc(LENGTH(variables), sizeof *block);
    static char text[64 * KIB];
    memset(text, 'x', sizeof text);
    for (int number = 0; number <= 2; number++)
        CHECK(write(number, text, sizeof text) == -1 && errno == EBADF);
    shmem_barrier_all();
    for (size_t i = 0; i < LENGTH(variables); i++) CHECK(variables[i] == (i == 0) && !block[i]);
    shmem_finalize();
}
