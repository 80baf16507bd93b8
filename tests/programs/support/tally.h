/* What a double of a GPU has been asked to do. */
#ifndef TALLY_H
#define TALLY_H

#include <dlfcn.h>
#include <stddef.h>

struct tally {
    /* Copies that streams were given, and the bytes of those with an end in pageable memory. */
    size_t copies, pageable;
    /* Those of the copies with an end in the process's own memory of another device. */
    size_t foreign;
    /* Bytes of host memory that are registered now. */
    size_t registered;
    /* Launches of the library's kernels, and flushes of what adapters have written. */
    size_t kernels, flushes;
};

static inline struct tally cuda_tally(void) {
    struct tally (*ask)(void) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "gpu_double_tally");
    return ask();
}

#endif
