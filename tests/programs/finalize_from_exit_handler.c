/* A handler registered before start-up runs after any of the library's own. */
#include "support/test.h"

static long word;

static void at_exit(void) {
    shmem_long_p(&word, me + 1, right);
    shmem_finalize();
    CHECK(word == left + 1);
    passed();
}

int main(void) {
    CHECK(atexit(at_exit) == 0);
    start();
    return 0;
}
