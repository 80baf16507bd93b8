/* Calls routines that the header inlines, from functions that are built in other ways than it. */
#include "support/test.h"

static long words[4];

#define CALLER(name, index, ...)                              \
    __attribute__((__VA_ARGS__)) static void name(void) {     \
        shmem_long_p(&words[index], me + 1, right);           \
        shmem_fence();                                        \
        shmem_long_atomic_add(&words[index], index, right);   \
        shmem_quiet();                                        \
        CHECK(shmem_long_g(&words[index], right) == me + 1 + index); \
    }

CALLER(plain, 0, noinline)
#ifdef OTHER_TARGETS
CALLER(first, 1, target("arch=core2"))
CALLER(second, 2, target("no-sse"))
CALLER(third, 3, target_clones("arch=haswell", "default"))
#else
CALLER(first, 1, cold)
CALLER(second, 2, flatten)
CALLER(third, 3, no_sanitize("address"))
#endif

static void call(void (*routine)(void)) { routine(); }

int main(void) {
    start();
    plain();
    first();
    second();
    third();
    call(shmem_quiet);
    shmem_barrier_all();
    for (int i = 0; i < 4; i++) CHECK(words[i] == left + 1 + i);
    return finish();
}
