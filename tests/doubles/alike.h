/*
 * The calls in which CUDA and HIP differ by name alone. Before including this, define NAME,
 * IPC_FLAGS and `current_device`, which gives -1 if there is none.
 */
#include <string.h>

#include "gpu.h"

#define CALL_ON_DEVICE                                                                             \
    CALL;                                                                                          \
    REQUIRE(current_device() >= 0, INVALID_CONTEXT)
#define CALL_ON_STREAM                                                                             \
    CALL_ON_DEVICE;                                                                                \
    REQUIRE(stream && stream_device(stream) == current_device(), INVALID_HANDLE)

EXPORT int NAME(cuInit, hipInit)(unsigned flags) {
    CALL;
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
    return allocate(address, len, current_device());
}

EXPORT int NAME(cuMemHostAlloc, hipHostMalloc)(void **address, size_t len, unsigned flags) {
    CALL_ON_DEVICE;
    (void)flags;
    return allocate_host(address, len);
}

EXPORT int NAME(cuMemHostRegister_v2, hipHostRegister)(void *address, size_t len, unsigned flags) {
    CALL_ON_DEVICE;
    (void)flags;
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
        wait_for_all();                                                                            \
        return release(address, origin);                                                           \
    }
GIVES_BACK(NAME(cuMemFree_v2, hipFree), DEVICE)
GIVES_BACK(NAME(cuMemFreeHost, hipHostFree), HOST)
GIVES_BACK(NAME(cuMemHostUnregister, hipHostUnregister), REGISTERED)
GIVES_BACK(NAME(cuIpcCloseMemHandle, hipIpcCloseMemHandle), IMPORTED)

EXPORT int NAME(cuStreamCreate, hipStreamCreateWithFlags)(struct stream **stream, unsigned flags) {
    CALL_ON_DEVICE;
    if (flags != 1)
        misuse("this stream would wait for the program's default stream");
    *stream = open_stream(current_device(), true);
    return OK;
}

EXPORT int NAME(cuStreamDestroy_v2, hipStreamDestroy)(struct stream *stream) {
    RELEASE;
    close_stream(stream);
    return OK;
}

EXPORT int NAME(cuStreamSynchronize, hipStreamSynchronize)(struct stream *stream) {
    CALL_ON_STREAM;
    wait_for(record(stream));
    return OK;
}

EXPORT int NAME(cuMemsetD8Async, hipMemsetAsync)(void *dest, NAME(unsigned char, int) byte,
                                                 size_t len, struct stream *stream) {
    CALL_ON_STREAM;
    return start_fill(stream, dest, byte, len);
}

#define WRITES(function, type)                                                                     \
    EXPORT int function(struct stream *stream, void *word, type value, unsigned flags) {           \
        CALL_ON_STREAM;                                                                            \
        return flags ? INVALID_VALUE : start_write(stream, word, sizeof value, value);             \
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
    wait_for(*event);
    return OK;
}

EXPORT int NAME(cuEventDestroy_v2, hipEventDestroy)(struct event *event) {
    RELEASE;
    let_go(event);
    return OK;
}

/* A module is its own one function. */
struct module {
    int device;
};

EXPORT int NAME(cuModuleLoadData, hipModuleLoadData)(struct module **module, const char *image) {
    CALL_ON_DEVICE;
    REQUIRE(strstr(image, "oxshmem_atomic("), INVALID_IMAGE);
    *module = hold(sizeof **module);
    (*module)->device = current_device();
    return OK;
}

EXPORT int NAME(cuModuleGetFunction, hipModuleGetFunction)(struct module **kernel,
                                                           struct module *module,
                                                           const char *name) {
    CALL_ON_DEVICE;
    REQUIRE(strcmp(name, "oxshmem_atomic") == 0, NOT_FOUND);
    *kernel = module;
    return OK;
}

EXPORT int NAME(cuModuleUnload, hipModuleUnload)(struct module *module) {
    RELEASE;
    let_go(module);
    return OK;
}

EXPORT int NAME(cuLaunchKernel, hipModuleLaunchKernel)(struct module *kernel, unsigned grid_x,
                                                       unsigned grid_y, unsigned grid_z, unsigned x,
                                                       unsigned y, unsigned z, unsigned shared,
                                                       struct stream *stream, void **arguments,
                                                       void **extra) {
    CALL_ON_STREAM;
    REQUIRE(kernel && kernel->device == current_device(), INVALID_HANDLE);
    REQUIRE(grid_x * grid_y * grid_z * x * y * z == 1 && !shared && !extra, INVALID_VALUE);
    return start_atomic(stream, arguments);
}
