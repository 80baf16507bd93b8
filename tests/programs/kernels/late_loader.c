/*
 * Opens the library that its argument names once the default context is set, and finalizes from an
 * exit handler that runs after the vendor's.
 */
#include <dlfcn.h>
#include <shmemg.h>
#include <stdbool.h>

#include "../support/kinds.h"

static void at_exit(void) { finish(); }

int main(int argc, char **argv) {
    shmemg_ctx_t ctx;
    CHECK(argc == 2 && atexit(at_exit) == 0);
    start();
    OK(shmemg_ctx_create(new_space(SHMEM_TEAM_WORLD, own_kind(), MIB), &ctx));
    OK(shmemg_ctx_set_default(ctx));
    void *library = dlopen(argv[1], RTLD_NOW);
    check(library != NULL, __func__, __LINE__, library ? "" : dlerror());
    bool (*has_default_context)(const shmemg_ctx_t *) = dlsym(library, "has_default_context");
    CHECK(has_default_context(&ctx));
    return 0;
}
