/*
 * A thread writes a variable while the library is loaded, and loses nothing. With LINKED it starts
 * before the library's constructor; otherwise the library comes by dlopen.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "../support/test.h"

/* Moving takes long enough that a write would be lost. */
static struct {
    atomic_long writes;
    volatile char bulk[8 * MIB];
} shown;
static atomic_int is_done;
static pthread_t writer;
static long inbox;

static void *write_until_done(void *unused) {
    (void)unused;
    long writes = 0;
    for (; !is_done; writes++) shown.writes++;
    return (void *)writes;
}

static void start_writer(void) {
    for (size_t i = 0; i < sizeof shown.bulk; i += 64) shown.bulk[i] = 1;
    CHECK(pthread_create(&writer, NULL, write_until_done, NULL) == 0);
    while (shown.writes == 0) {}
}

#ifdef LINKED
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = start_writer;
#define ROUTINE(name) name
#else
#define ROUTINE(name) ((__typeof__(name) *)dlsym(library, #name))
#endif

int main(void) {
#ifndef LINKED
    CHECK(!dlopen("liboxshmem.so.1", RTLD_NOW | RTLD_NOLOAD));
    start_writer();
    void *library = dlopen("liboxshmem.so.1", RTLD_NOW), *writes;
    CHECK(library);
#else
    void *writes;
#endif
    ROUTINE(shmem_init)();
    is_done = 1;
    CHECK(pthread_join(writer, &writes) == 0 && (long)writes == shown.writes);

    take_place(ROUTINE(shmem_my_pe)(), ROUTINE(shmem_n_pes)());
    ROUTINE(shmem_long_p)(&inbox, me + 1, right);
    ROUTINE(shmem_barrier_all)();
    CHECK(*(volatile long *)&inbox == left + 1);
    /* The heap is as fast as ever. */
    CHECK(ROUTINE(shmem_ptr)(ROUTINE(shmem_malloc)(8), right));
    CHECK(ROUTINE(shmem_team_n_pes)(SHMEM_TEAM_SHARED) == npes);
    ROUTINE(shmem_finalize)();
    return passed();
}
