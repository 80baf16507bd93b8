/* A forked child has variables of its own, as of the fork, and its exit leaves the job alone. */
#include "support/child.h"

static volatile long initialised = 1, zeroed;
static long inbox;

static void child_writes_are_private(void) {
    pid_t child = fork();
    if (child == 0) {
        initialised = zeroed = 2;
        exit(0);
    }
    expect_clean_exit(child);
    CHECK(initialised == 1 && zeroed == 0);
}

static void parent_writes_come_too_late(void) {
    int ends[2];
    char byte = 0;
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(ends[0], &byte, 1) == 1);
        CHECK(initialised == 1 && zeroed == 0);
        /* And the same again for a grandchild. */
        child_writes_are_private();
        exit(0);
    }
    initialised = zeroed = 3;
    CHECK(write(ends[1], &byte, 1) == 1);
    expect_clean_exit(child);
    initialised = 1;
    zeroed = 0;
}

int main(void) {
    child_writes_are_private();
    start();
    CHECK(system("true") == 0);
    child_writes_are_private();
    parent_writes_come_too_late();
    shmem_long_p(&inbox, me + 1, right);
    shmem_barrier_all();
    CHECK(inbox == left + 1);
    shmem_finalize();
    child_writes_are_private();
    return passed();
}
