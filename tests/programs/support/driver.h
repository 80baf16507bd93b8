/* The program's own calls of CUDA's driver or of HIP, whichever TEST_CLASS names. */
#ifndef DRIVER_H
#define DRIVER_H

#include <dlfcn.h>

#include "kinds.h"

static inline int is_cuda(void) { return strcmp(class_of(me), SHMEMX_CLASS_CUDA) == 0; }

static inline void *driver_function(const char *name) {
    void *library = dlopen(is_cuda() ? "libcuda.so.1" : "libamdhip64.so", RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    CHECK(function);
    return function;
}

#define DRIVER(name, types, ...) CHECK(((int(*) types)driver_function(#name))(__VA_ARGS__) == 0)
#define EITHER(cuda, hip, types, ...) \
    CHECK(((int(*) types)driver_function(is_cuda() ? #cuda : #hip))(__VA_ARGS__) == 0)

/* Makes a kind's device current, as the vendor's runtime would. */
static inline void enter_device_of(shmemx_kind_t kind) {
    int device;
    void *context;
    OK(shmemx_kind_get_device(kind, &device));
    if (is_cuda()) {
        DRIVER(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
        DRIVER(cuCtxPushCurrent_v2, (void *), context);
        /* The kind holds it. */
        DRIVER(cuDevicePrimaryCtxRelease_v2, (int), device);
    } else {
        DRIVER(hipSetDevice, (int), device);
    }
}

static inline void *new_stream(void) {
    enum { NON_BLOCKING = 1 };
    void *stream;
    EITHER(cuStreamCreate, hipStreamCreateWithFlags, (void **, unsigned), &stream, NON_BLOCKING);
    return stream;
}

static inline void finish_stream(void *stream) {
    EITHER(cuStreamSynchronize, hipStreamSynchronize, (void *), stream);
}

static inline void begin_capture(void *stream) {
    enum { GLOBAL };
    EITHER(cuStreamBeginCapture_v2, hipStreamBeginCapture, (void *, int), stream, GLOBAL);
}

/* Returns the graph in its executable form. */
static inline void *end_capture(void *stream) {
    void *graph, *executable;
    EITHER(cuStreamEndCapture, hipStreamEndCapture, (void *, void **), stream, &graph);
    EITHER(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags,
           (void **, void *, unsigned long long), &executable, graph, 0);
    EITHER(cuGraphDestroy, hipGraphDestroy, (void *), graph);
    return executable;
}

static inline void launch_graph(void *graph, void *stream) {
    EITHER(cuGraphLaunch, hipGraphLaunch, (void *, void *), graph, stream);
}

static inline void destroy_graph(void *graph) {
    EITHER(cuGraphExecDestroy, hipGraphExecDestroy, (void *), graph);
}

static inline void destroy_stream(void *stream) {
    EITHER(cuStreamDestroy_v2, hipStreamDestroy, (void *), stream);
}

#endif
