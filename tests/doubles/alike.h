/*
 * The calls in which CUDA and HIP differ by name alone. Before including this, define NAME,
 * IPC_FLAGS, `current_device`, which gives -1 if there is none, and `before_kernel`, which is told
 * of each stream that is given work for the compute engine.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

#define CALL_ON_DEVICE                                                                             \
    CALL;                                                                                          \
    REQUIRE(current_device() >= 0, INVALID_CONTEXT)
#define CALL_ON_STREAM                                                                             \
    CALL_ON_DEVICE;                                                                                \
    REQUIRE(stream && stream_device(stream) == current_device(), INVALID_HANDLE)

/* ---- Capture. It is of one stream, in the global mode, and records only kernels. ---- */

enum capture_mode { GLOBAL, THREAD_LOCAL, RELAXED };

static _Thread_local int capture_mode;
static enum { NOT_CAPTURING, CAPTURING, INVALIDATED } capture;

/* It is its own executable form. */
struct graph {
    struct stream *stream;
    struct launch *launches;
    size_t count;
};
static struct graph captured;

static bool spoils_capture(bool is_excused) {
    if (capture == NOT_CAPTURING || is_excused)
        return false;
    capture = INVALIDATED;
    return true;
}
#define UNSAFE_IN_CAPTURE REQUIRE(!spoils_capture(capture_mode == RELAXED), CAPTURE_UNSUPPORTED)

/* It never fails on purpose, since it also restores the program's mode. */
EXPORT int NAME(cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode)(int *mode) {
    RELEASE;
    int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return OK;
}

EXPORT int NAME(cuStreamBeginCapture_v2, hipStreamBeginCapture)(struct stream *stream, int mode) {
    CALL_ON_STREAM;
    REQUIRE(mode == GLOBAL && capture == NOT_CAPTURING, INVALID_VALUE);
    capture = CAPTURING;
    captured = (struct graph){stream, NULL, 0};
    return OK;
}

static struct graph *copy_of(const struct graph *graph) {
    struct graph *copy = hold(sizeof *copy);
    *copy = (struct graph){NULL, calloc(graph->count, sizeof(struct launch)), graph->count};
    for (size_t i = 0; i < graph->count; i++)
        copy->launches[i] = graph->launches[i];
    return copy;
}

EXPORT int NAME(cuStreamEndCapture, hipStreamEndCapture)(struct stream *stream,
                                                         struct graph **graph) {
    CALL_ON_STREAM;
    *graph = capture == CAPTURING ? copy_of(&captured) : NULL;
    capture = NOT_CAPTURING;
    free(captured.launches);
    captured = (struct graph){0};
    return *graph ? OK : CAPTURE_INVALIDATED;
}

EXPORT int NAME(cuGraphInstantiateWithFlags,
                hipGraphInstantiateWithFlags)(struct graph **executable, const struct graph *graph,
                                              unsigned long long flags) {
    CALL;
    REQUIRE(graph && !flags, INVALID_VALUE);
    *executable = copy_of(graph);
    return OK;
}

EXPORT int NAME(cuGraphLaunch, hipGraphLaunch)(const struct graph *graph, struct stream *stream) {
    CALL_ON_STREAM;
    before_kernel(stream);
    for (size_t i = 0; i < graph->count; i++)
        start_kernel(stream, &graph->launches[i]);
    return OK;
}

#define DESTROYS_GRAPH(function)                                                                   \
    EXPORT int function(struct graph *graph) {                                                     \
        RELEASE;                                                                                   \
        free(graph->launches);                                                                     \
        let_go(graph);                                                                             \
        return OK;                                                                                 \
    }
DESTROYS_GRAPH(NAME(cuGraphDestroy, hipGraphDestroy))
DESTROYS_GRAPH(NAME(cuGraphExecDestroy, hipGraphExecDestroy))

/* ---- Devices and memory ---- */

EXPORT int NAME(cuInit, hipInit)(unsigned flags) {
    CALL;
    crashes_after_exit = NAME(false, true);
    return flags ? INVALID_VALUE : initialize();
}

EXPORT int NAME(cuDeviceGetCount, hipGetDeviceCount)(int *count) {
    CALL;
    *count = device_count();
    return OK;
}

EXPORT int NAME(cuDeviceGet, hipDeviceGet)(int *device, int ordinal) {
    CALL;
    *device = ordinal;
    return ordinal >= 0 && ordinal < device_count() ? OK : INVALID_DEVICE;
}

EXPORT int NAME(cuDeviceGetName, hipDeviceGetName)(char *name, int len, int device) {
    CALL;
    return device_name(name, len, device);
}

EXPORT int NAME(cuDeviceGetPCIBusId, hipDeviceGetPCIBusId)(char *bus, int len, int device) {
    CALL;
    return device_bus(bus, len, device);
}

EXPORT int NAME(cuDeviceGetByPCIBusId, hipDeviceGetByPCIBusId)(int *device, const char *bus) {
    CALL;
    return device_on_bus(device, bus);
}

EXPORT int NAME(cuDeviceGetP2PAttribute, hipDeviceGetP2PAttribute)(int *value, int attribute,
                                                                   int device, int peer) {
    CALL;
    return peer_attribute(value, attribute == NAME(3, 2), device, peer);
}

EXPORT int NAME(cuMemAlloc_v2, hipMalloc)(void **address, size_t len) {
    CALL_ON_DEVICE;
    UNSAFE_IN_CAPTURE;
    struct range wanted = {.len = len, .device = current_device(), .is_coarse = NAME(false, true)};
    return allocate(address, wanted);
}

EXPORT int NAME(cuMemHostAlloc, hipHostMalloc)(void **address, size_t len, unsigned flags) {
    CALL_ON_DEVICE;
    (void)flags;
    UNSAFE_IN_CAPTURE;
    return allocate_host(address, len);
}

EXPORT int NAME(cuMemHostRegister_v2, hipHostRegister)(void *address, size_t len, unsigned flags) {
    CALL_ON_DEVICE;
    (void)flags;
    UNSAFE_IN_CAPTURE;
    return register_host(address, len);
}

EXPORT int NAME(cuIpcGetMemHandle, hipIpcGetMemHandle)(ipc_handle *handle, void *address) {
    CALL_ON_DEVICE;
    return export_handle(handle, address);
}

EXPORT int NAME(cuIpcOpenMemHandle_v2, hipIpcOpenMemHandle)(void **address, ipc_handle handle,
                                                            unsigned flags) {
    CALL_ON_DEVICE;
    return flags == IPC_FLAGS ? import_handle(address, handle) : INVALID_VALUE;
}

#define GIVES_BACK(function, origin)                                                               \
    EXPORT int function(void *address) {                                                           \
        RELEASE;                                                                                   \
        UNSAFE_IN_CAPTURE;                                                                         \
        wait_for_all();                                                                            \
        return release(address, origin);                                                           \
    }
GIVES_BACK(NAME(cuMemFree_v2, hipFree), DEVICE)
GIVES_BACK(NAME(cuMemFreeHost, hipHostFree), HOST)
GIVES_BACK(NAME(cuMemHostUnregister, hipHostUnregister), REGISTERED)
GIVES_BACK(NAME(cuIpcCloseMemHandle, hipIpcCloseMemHandle), IMPORTED)

/* ---- Streams and kernels ---- */

static enum status create_stream(struct stream **stream, unsigned flags, int queue) {
    if (flags != 1)
        misuse("this stream would wait for the program's default stream");
    *stream = open_stream(current_device(), true);
    use_queue(*stream, queue);
    return OK;
}

EXPORT int NAME(cuCtxSynchronize, hipDeviceSynchronize)(void) {
    CALL;
    REQUIRE(!spoils_capture(false), CAPTURE_UNSUPPORTED);
    wait_for_all();
    return OK;
}

EXPORT int NAME(cuStreamSynchronize, hipStreamSynchronize)(struct stream *stream) {
    /* The default stream never has work. */
    REQUIRE(stream, OK);
    CALL_ON_STREAM;
    /* Up to ROCm 6.0, the thread's mode is no excuse. */
    REQUIRE(!spoils_capture(NAME(capture_mode == RELAXED, false)), CAPTURE_UNSUPPORTED);
    wait_for(record(stream));
    return OK;
}

EXPORT int NAME(cuMemsetD8Async, hipMemsetAsync)(void *dest, NAME(unsigned char, int) byte,
                                                 size_t len, struct stream *stream) {
    CALL_ON_STREAM;
    before_kernel(stream);
    return start_fill(stream, dest, byte, len);
}

static enum status write_value(struct stream *stream, void *word, size_t width, uint64_t value) {
    const struct range *range = range_at(word);
    REQUIRE(8 * (long)width <= setting("GPU_DOUBLE_WRITES", 64), NOT_SUPPORTED);
    REQUIRE(range && !range->is_managed, INVALID_VALUE);
    return start_write(stream, word, width, value);
}

#define WRITES(function, type)                                                                     \
    EXPORT int function(struct stream *stream, void *word, type value, unsigned flags) {           \
        CALL_ON_STREAM;                                                                            \
        return flags ? INVALID_VALUE : write_value(stream, word, sizeof value, value);             \
    }
WRITES(NAME(cuStreamWriteValue32_v2, hipStreamWriteValue32), uint32_t)
WRITES(NAME(cuStreamWriteValue64_v2, hipStreamWriteValue64), uint64_t)

EXPORT int NAME(cuEventCreate, hipEventCreateWithFlags)(struct event **event, unsigned flags) {
    CALL_ON_DEVICE;
    (void)flags;
    *event = hold(sizeof **event);
    return OK;
}

EXPORT int NAME(cuEventRecord, hipEventRecord)(struct event *event, struct stream *stream) {
    CALL_ON_STREAM;
    *event = record(stream);
    return OK;
}

EXPORT int NAME(cuEventSynchronize, hipEventSynchronize)(struct event *event) {
    CALL;
    REQUIRE(!spoils_capture(NAME(capture_mode == RELAXED, true)), CAPTURE_UNSUPPORTED);
    wait_for(*event);
    return OK;
}

EXPORT int NAME(cuEventDestroy_v2, hipEventDestroy)(struct event *event) {
    RELEASE;
    let_go(event);
    return OK;
}

enum { MULTIPROCESSORS = 2, MOST_KERNELS = 3 };

struct kernel {
    int device;
    /* NULL for that of atomics, which the double performs itself. */
    const struct simulated_kernel *simulated;
    bool awaits_its_turn;
};

struct module {
    int device;
    void *program;
    bool awaits_its_turn;
    struct kernel kernels[MOST_KERNELS];
};

EXPORT int NAME(cuModuleLoadData, hipModuleLoadData)(struct module **module, const char *image) {
    CALL_ON_DEVICE;
    const char *path = strstr(image, "oxshmem_on_stream(") ? getenv("GPU_DOUBLE_PROGRAM") : NULL;
    void *program = path ? dlopen(path, RTLD_NOW) : NULL;
    if (path && (!program || !setting("GPU_DOUBLE_KERNELS", 0)))
        misuse("%s", program ? "GPU_DOUBLE_PROGRAM needs GPU_DOUBLE_KERNELS" : dlerror());
    REQUIRE(program || strstr(image, "oxshmem_atomic("), INVALID_IMAGE);
    *module = hold(sizeof **module);
    **module = (struct module){.device = current_device(), .program = program};
    (*module)->awaits_its_turn = strstr(image, "\tgriddepcontrol.wait");
    REQUIRE(!(*module)->awaits_its_turn || strstr(image, ".target sm_90"), INVALID_IMAGE);
    return OK;
}

EXPORT int NAME(cuModuleGetFunction, hipModuleGetFunction)(struct kernel **kernel,
                                                           struct module *module,
                                                           const char *name) {
    CALL_ON_DEVICE;
    const struct simulated_kernel *all = module->program ? dlsym(module->program, "kernels") : NULL;
    int at = 0;
    while (all && at < MOST_KERNELS && strcmp(all[at].name, name) != 0)
        at++;
    REQUIRE(all ? at < MOST_KERNELS : strcmp(name, "oxshmem_atomic") == 0, NOT_FOUND);
    *kernel = &module->kernels[at];
    **kernel = (struct kernel){module->device, all ? &all[at] : NULL, module->awaits_its_turn};
    return OK;
}

EXPORT int NAME(cuModuleUnload, hipModuleUnload)(struct module *module) {
    RELEASE;
    let_go(module);
    return OK;
}

EXPORT int NAME(cuLaunchKernel, hipModuleLaunchKernel)(struct kernel *kernel, unsigned grid_x,
                                                       unsigned grid_y, unsigned grid_z, unsigned x,
                                                       unsigned y, unsigned z, unsigned shared,
                                                       struct stream *stream, void **arguments,
                                                       void **extra) {
    CALL_ON_DEVICE;
    REQUIRE(!stream || stream_device(stream) == current_device(), INVALID_HANDLE);
    REQUIRE(kernel && kernel->device == current_device(), INVALID_HANDLE);
    REQUIRE(grid_x && grid_y * grid_z * y * z == 1 && x && x <= 1024, INVALID_VALUE);
    REQUIRE(!shared && !extra, INVALID_VALUE);
    if (stream)
        before_kernel(stream);
    if (!kernel->simulated)
        return grid_x * x == 1 ? start_atomic(stream, arguments) : INVALID_VALUE;

    struct launch launch = {kernel->simulated, grid_x, x, {0}};
    memcpy(launch.argument, arguments[0], kernel->simulated->argument_len);
    if (capture == NOT_CAPTURING || stream != captured.stream)
        return start_kernel(stream, &launch);
    captured.launches = realloc(captured.launches, ++captured.count * sizeof launch);
    captured.launches[captured.count - 1] = launch;
    return OK;
}
