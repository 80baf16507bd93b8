/* Global, static and constant variables, however the program is linked. */
#include "support/test.h"

long initialised = 41;
long zeroed;
long written_early;
static const long constants[] = {2, 3, 5, 7};
/* In a position-independent program this is relocated, and so is in another segment. */
static const struct {
    const long *pointer;
    long value;
} relocated = {constants, 11};

/* The medium code model gives each of these a segment, with the constant one in the middle. */
enum { MANY = 10000 };
static long large_zeroed[MANY];
static const long large_constant[MANY] = {[0] = 5, [MANY / 2] = 6, [MANY - 1] = 7};
static long large_initialised[MANY] = {[MANY / 2] = 8};
/* Constant, and yet different on each PE. */
enum { ADDRESSES = 600 };
static const void *const addresses[ADDRESSES] = {[0] = &zeroed, [ADDRESSES - 1] = &written_early};
#ifdef TEXT_RELOCATIONS
__asm__(".pushsection .rodata\n.balign 8\nin_text: .quad zeroed\n.popsection");
extern const uintptr_t in_text __attribute__((visibility("hidden")));
#endif

static long *function_static(void) {
    static long variable = -4;
    return &variable;
}

static void put_get_add(long *variable, long first) {
    CHECK(shmem_long_g(variable, right) == first);
    shmem_barrier_all();
    shmem_long_p(variable, 100 + me, right);
    shmem_fence();
    shmem_long_atomic_add(variable, 1000, right);
    shmem_barrier_all();
    CHECK(*variable == 1100 + left);
    CHECK(shmem_long_g(variable, right) == 1100 + me);
}

static void constants_are_sources(void) {
    static long dest[4];
    long local[4];
    shmem_long_get(local, constants, 4, right);
    CHECK(memcmp(local, constants, sizeof local) == 0);
    shmem_long_iget(local, constants, 1, 2, 2, right);
    CHECK(local[1] == 5 && shmem_long_g(&relocated.value, right) == 11);
    CHECK(shmem_long_atomic_fetch(&constants[3], right) == 7);
    shmem_long_atomic_fetch_nbi(local, &constants[1], right);
    shmem_quiet();
    CHECK(local[0] == 3);
    CHECK(shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, constants, 4, 0) == 0 && dest[3] == 7);
    shmem_barrier_all();
    CHECK(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, constants, 4) == 0 && dest[3] == 7 * npes);
}

static void large_constants_are_sources(void) {
    CHECK(shmem_long_g(&large_constant[MANY / 2], right) == 6);
    shmem_long_get(large_zeroed, large_constant, MANY, right);
    CHECK(large_zeroed[0] == 5 && large_zeroed[MANY - 1] == 7);
    shmem_barrier_all();
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, large_initialised, large_constant, MANY);
    CHECK(large_initialised[MANY / 2] == 6 * npes);
    shmem_barrier_all();
    shmem_long_broadcast(SHMEM_TEAM_WORLD, large_initialised, large_constant, MANY, npes - 1);
    CHECK(large_initialised[MANY / 2] == 6);
}

static void relocated_constants_are_their_owners(void) {
    static uint64_t own, dest[ADDRESSES];
    const uint64_t *source = (const uint64_t *)addresses;
    uint64_t total = 0;
    own = (uintptr_t)&zeroed;
    shmem_barrier_all();
    uint64_t theirs = shmem_uint64_g(&own, right), *pointer = shmem_ptr(addresses, right);
    CHECK(shmem_uint64_g(source, right) == theirs);
    CHECK(shmem_uint64_atomic_fetch(source, right) == theirs);
    CHECK(!pointer || *pointer == theirs);
    shmem_uint64_get(dest, source, ADDRESSES, right);
    CHECK(dest[ADDRESSES - 1] - theirs == (uintptr_t)&written_early - own);
#ifdef TEXT_RELOCATIONS
    CHECK(shmem_uint64_g(&in_text, right) == theirs);
#endif
    for (int pe = 0; pe < npes; pe++) total += shmem_uint64_g(&own, pe);
    shmem_barrier_all();
    shmem_uint64_sum_reduce(SHMEM_TEAM_WORLD, dest, source, ADDRESSES);
    CHECK(dest[0] == total);
    shmem_barrier_all();
    shmem_uint64_broadcast(SHMEM_TEAM_WORLD, dest, source, ADDRESSES, 0);
    CHECK(dest[0] == shmem_uint64_g(&own, 0));
}

int main(void) {
    written_early = 17;
    start();
    put_get_add(&initialised, 41);
    put_get_add(&zeroed, 0);
    put_get_add(&written_early, 17);
    put_get_add(function_static(), -4);
    put_get_add(&large_zeroed[MANY - 1], 0);
    put_get_add(&large_initialised[MANY / 2], 8);
    constants_are_sources();
    large_constants_are_sources();
    relocated_constants_are_their_owners();
    shmem_finalize();
    CHECK(*(volatile long *)&initialised == 1100 + left);
    return passed();
}
