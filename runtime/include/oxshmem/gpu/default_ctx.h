/* The context of the device routines that name none. */
#ifndef OXSHMEM_GPU_DEFAULT_CTX_H
#define OXSHMEM_GPU_DEFAULT_CTX_H

#include "vendor.h"

#ifdef __CUDACC_RTC__
/* The program copies a context to this global of its module. */
extern "C" {
__constant__ shmemg_ctx_t shmemg_default_ctx;
}
#else
extern "C" {
/* Gives one source file's kernels the default context. Returns NULL, or the vendor's error. */
typedef const char *(*oxshmem_gpu_setter_t)(const void *_ctx);
void oxshmem_gpu_add_file(oxshmem_gpu_setter_t _setter, uint32_t _layout, const char *_name);
void oxshmem_gpu_remove_file(oxshmem_gpu_setter_t _setter);
}

/* Without a device link step each source file has its own, so each tells the library of it. */
static __constant__ shmemg_ctx_t shmemg_default_ctx;

namespace oxshmem_gpu {
namespace {
#ifdef OXSHMEM_GPU_LOADS_LAZILY
__global__ void landmark() {}
#endif

struct File {
    static const char *set(const void *ctx) {
#ifdef OXSHMEM_GPU_LOADS_LAZILY
        /* A kernel's first launch would load it. That waits for running kernels, and holds up the
         * queued atomics that they may be waiting for. */
        if (((const shmemg_ctx_t *)ctx)->_has_queue)
            load_module_of((const void *)landmark);
#endif
        return write_symbol(shmemg_default_ctx, ctx);
    }
    static void add() { oxshmem_gpu_add_file(set, OXSHMEM_GPU_LAYOUT, __BASE_FILE__); }
#if defined(__HIP__) && !defined(__HIP_DEVICE_COMPILE__)
    /*
     * A library that is opened late is set at once, but hipcc registers its variables only after
     * its constructors. A later subsection of the same list runs after that too.
     */
    __attribute__((noinline)) File() {
        asm(".pushsection .init_array, 1, \"aw\"\n.balign 8\n.quad %c0\n.popsection" ::"X"(add));
    }
#else
    File() { add(); }
#endif
    ~File() { oxshmem_gpu_remove_file(set); }
} this_file;
} // namespace
} // namespace oxshmem_gpu
#endif

#endif
