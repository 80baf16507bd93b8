/*
 * A forked child has variables of its own, as of the fork, and a heap whose writes are its own. Its
 * exit leaves the job alone.
 */
#include <pthread.h>

#include "support/child.h"

static volatile long initialised = 1, zeroed;
static long inbox;

/* Registered before any library is initialized. They lock and unlock, as an allocator's do. */
static volatile int is_locked, generation;
static void lock(void) { is_locked = 1; }
static void unlock(void) { is_locked = 0; }
static void unlock_in_child(void) {
    CHECK(is_locked);
    generation++;
    unlock();
}
static void register_early(void) { pthread_atfork(lock, unlock, unlock_in_child); }
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = register_early;

static void child_writes_are_private(void) {
    int own_generation = generation;
    pid_t child = fork();
    if (child == 0) {
        CHECK(generation == own_generation + 1);
        initialised = zeroed = 2;
        exit(0);
    }
    expect_clean_exit(child);
    CHECK(initialised == 1 && zeroed == 0 && generation == own_generation);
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

static void child_writes_no_heap(volatile long *block) {
    volatile long *theirs = shmem_ptr((void *)block, right), *their_inbox = shmem_ptr(&inbox, right);
    *block = 10;
    shmem_barrier_all();
    pid_t child = fork();
    if (child == 0) {
        CHECK(*block == 10 && (!theirs || *theirs == 10));
        if (theirs) *theirs = 11;
        if (their_inbox) *their_inbox = 11;
        *block = 12;
        pid_t grandchild = fork();
        if (grandchild == 0) exit((*block)++ != 12);
        expect_clean_exit(grandchild);
        exit(*block != 12);
    }
    expect_clean_exit(child);
    shmem_barrier_all();
    CHECK(*block == 10 && inbox == 0);
    shmem_barrier_all();
}

int main(void) {
    child_writes_are_private();
    start();
    CHECK(system("true") == 0);
    child_writes_are_private();
    parent_writes_come_too_late();
    child_writes_no_heap(allocate(sizeof(long)));
    shmem_long_p(&inbox, me + 1, right);
    shmem_barrier_all();
    CHECK(inbox == left + 1);
    shmem_finalize();
    child_writes_are_private();
    return passed();
}
