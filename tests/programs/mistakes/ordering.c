/* Code that lacks a fence or a quiet, and works on shared memory all the same. */
#include "../support/mistake.h"

#define ROUNDS 8

static long data, flag;

static void expect(long value, long round) {
    if (value != round) {
        fprintf(stderr, "stale value in round %ld\n", round);
        _exit(1);
    }
}

static void missing_fence(void) {
    for (long round = 1; round <= ROUNDS; round++) {
        if (me == 0) {
            shmem_long_p(&data, round, 1);
            if (!wrong) shmem_fence();
            shmem_long_atomic_set(&flag, round, 1);
        } else if (me == 1) {
            shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
            expect(data, round);
        }
        shmem_barrier_all();
    }
}

/* A fence orders only what goes to one PE. */
static void fence_for_quiet(void) {
    for (long round = 1; round <= ROUNDS; round++) {
        if (me == 0) {
            shmem_long_p(&data, round, 2);
            wrong ? shmem_fence() : shmem_quiet();
            shmem_long_atomic_set(&flag, round, 1);
        } else if (me == 1) {
            shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
            expect(shmem_long_g(&data, 2), round);
        }
        shmem_barrier_all();
    }
}

static void sync_for_barrier(void) {
    for (long round = 1; round <= ROUNDS; round++) {
        shmem_long_p(&data, round, right);
        wrong ? shmem_sync_all() : shmem_barrier_all();
        expect(data, round);
        shmem_barrier_all();
    }
}

static void get_read_early(void) {
    for (long round = 1; round <= ROUNDS; round++) {
        long value = 0;
        data = round;
        shmem_barrier_all();
        shmem_long_get_nbi(&value, &data, 1, right);
        if (!wrong) shmem_quiet();
        expect(value, round);
        shmem_barrier_all();
    }
}

static void source_changed(void) {
    long value = 1;
    shmem_long_put_nbi(&data, &value, 1, right); // source_changed: put
    if (!wrong) shmem_quiet();
    value = 2;
    shmem_barrier_all(); // source_changed: quiet
    expect(data, 1);
}

static void source_freed(void) {
    void *dest = allocate(MIB), *source = calloc(1, MIB);
    shmem_putmem_nbi(dest, source, MIB, right); // source_freed: put
    if (!wrong) shmem_quiet();
    free(source);
    shmem_barrier_all();
}

static void destination_changed(void) {
    for (long round = 1; round <= ROUNDS; round++) {
        long value = 0;
        shmem_long_get_nbi(&value, &data, 1, right); // destination_changed: get
        if (!wrong) shmem_quiet();
        value = round;
        shmem_barrier_all();
    }
}

/* It has no mistake. Neither PE enters the library while it waits, and the puts must arrive. */
static void plain_spin(void) {
    for (long round = 1; me < 2 && round <= ROUNDS; round++) {
        if (me == 0) shmem_long_p(&flag, round, 1);
        while (*(volatile long *)&flag != round) usleep(100);
        if (me == 1) shmem_long_p(&flag, round, 0);
    }
}

/* Nor has this one: a fence orders a put before a store through a pointer. */
static void store_after_fence(void) {
    long *remote = shmem_ptr(&flag, 1);
    CHECK(remote);
    for (long round = 1; round <= ROUNDS; round++) {
        if (me == 0) {
            shmem_long_p(&data, round, 1);
            shmem_fence();
            *remote = round;
        } else if (me == 1) {
            shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
            expect(data, round);
        }
        shmem_sync_all();
    }
}

int main(int argc, char **argv) {
    int found = 0;
    choose(argc, argv);
    start();
    CASE(missing_fence);
    CASE(fence_for_quiet);
    CASE(sync_for_barrier);
    CASE(get_read_early);
    CASE(source_changed);
    CASE(source_freed);
    CASE(destination_changed);
    CASE(plain_spin);
    CASE(store_after_fence);
    CHECK(found);
    return finish();
}
