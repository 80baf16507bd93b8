/*
 * The program closes what it did not open, and opens its own files under the same numbers. It spares
 * sockets, one of which is the launcher's.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "../support/blocks.h"
#include "../support/child.h"

enum { LAST = 64 };
static volatile long variable = 5;
static char is_taken[LAST];

static void take_descriptors(void) {
    FILE *own = tmpfile();
    struct stat status;
    for (int number = 3; number < LAST; number++) {
        if (number == fileno(own) || fstat(number, &status) || !S_ISREG(status.st_mode)) continue;
        CHECK(dup2(fileno(own), number) == number);
        is_taken[number] = 1;
    }
}

static void expect_untouched(void) {
    struct stat status;
    for (int number = 3; number < LAST; number++)
        CHECK(!is_taken[number] || (fstat(number, &status) == 0 && status.st_size == 0));
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (!strcmp(argv[1], "before")) take_descriptors();
    start();
    take_descriptors();
    volatile long *block = allocate(64 * MIB);
    expect_symmetric((void *)block, 64 * MIB);
    CHECK(shmem_long_g((long *)&variable, right) == 5);
    block[1] = 6;
    pid_t child = fork();
    if (child == 0) {
        expect_untouched();
        exit(variable++ != 5 || block[1]++ != 6);
    }
    expect_clean_exit(child);
    CHECK(variable == 5 && block[1] == 6);
    shmem_finalize();
    expect_untouched();
    return passed();
}
