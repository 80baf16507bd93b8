/* How a GPU's double finds the library's kernels in program.cpp: as an array named `kernels`. */
#ifndef SIMULATOR_PROGRAM_H
#define SIMULATOR_PROGRAM_H

#include <stddef.h>

struct simulated_kernel {
    const char *name;
    size_t argument_len;
    /* Returns when the kernel has ended. */
    void (*run)(unsigned blocks, unsigned threads, const void *argument);
};

#endif
