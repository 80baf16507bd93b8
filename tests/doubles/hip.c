/*
 * A double of libamdhip64: the calls that oxshmem makes, over the pretend GPU of gpu.h.
 *
 *   GPU_DOUBLE_ROCM        5: it answers as ROCm 5.2 does, and not as ROCm 6
 *   GPU_DOUBLE_FINE_GRAIN  0: devices have no fine-grained memory, as by default on PCIe. A request
 *                          for it then gives coarse-grained memory, and no error.
 */
#include "gpu.h"

static _Thread_local int current;

static int current_device(void) { return current; }
static bool is_rocm_6(void) { return setting("GPU_DOUBLE_ROCM", 6) == 6; }
static bool has_fine_grain(void) { return setting("GPU_DOUBLE_FINE_GRAIN", 1); }
/* All work of a stream is in one queue. */
static void before_kernel(struct stream *stream) { (void)stream; }

#define NAME(cuda, hip) hip
#define IPC_FLAGS is_rocm_6()
#include "alike.h"

EXPORT int hipRuntimeGetVersion(int *version) {
    CALL;
    *version = is_rocm_6() ? 60241134 : 50221153;
    return OK;
}

EXPORT int hipGetLastError(void) { return OK; }
EXPORT const char *hipGetErrorString(int status) { return status_text(status); }

EXPORT const char *hipGetErrorName(int status) {
    return status == OUT_OF_MEMORY ? "hipErrorOutOfMemory" : "hipErrorUnknown";
}

EXPORT int hipGetDevice(int *device) {
    CALL;
    *device = current;
    return OK;
}

/* It never fails on purpose, since it also restores the program's device. */
EXPORT int hipSetDevice(int device) {
    RELEASE;
    REQUIRE(device >= 0 && device < device_count(), INVALID_DEVICE);
    current = device;
    return OK;
}

EXPORT int hipDeviceGetAttribute(int *value, int attribute, int device) {
    enum { MULTIPROCESSOR_COUNT = 63, HDP_MEM_FLUSH = 10005, FINE_GRAIN_SUPPORT = 10016 };
    static uint32_t flush_register;
    CALL;
    REQUIRE(device < device_count(), INVALID_VALUE);
    if (attribute == HDP_MEM_FLUSH)
        *(uint32_t **)value = &flush_register;
    else if (attribute == MULTIPROCESSOR_COUNT || attribute == FINE_GRAIN_SUPPORT)
        *value = attribute == MULTIPROCESSOR_COUNT ? MULTIPROCESSORS : has_fine_grain();
    else
        return INVALID_VALUE;
    return OK;
}

EXPORT int hipExtMallocWithFlags(void **address, size_t len, unsigned flags) {
    enum { FINE_GRAINED = 1, UNCACHED = 3 };
    CALL;
    UNSAFE_IN_CAPTURE;
    REQUIRE(flags == FINE_GRAINED || (flags == UNCACHED && is_rocm_6()), INVALID_VALUE);
    struct range wanted = {.len = len, .device = current, .is_coarse = !has_fine_grain()};
    wanted.tag = is_rocm_6() ? flags : 0;
    return allocate(address, wanted);
}

struct attributes {
    int type, device;
    const void *on_device, *on_host;
    int is_managed;
    unsigned flags;
};

EXPORT int hipPointerGetAttributes(struct attributes *answer, const void *address) {
    CALL;
    const struct range *range = range_at(address);
    REQUIRE(range || is_rocm_6(), INVALID_VALUE);
    *answer = (struct attributes){0};
    if (range) {
        answer->type = is_rocm_6() + is_device_memory(range);
        answer->device = range->device;
        answer->flags = range->tag;
    }
    return OK;
}

EXPORT int hipMemGetAddressRange(void **base, size_t *len, const void *address) {
    CALL;
    return bounds_of(base, len, address);
}

EXPORT int hipMemcpyAsync(void *dest, const void *source, size_t len, int kind,
                          struct stream *stream) {
    enum { DEFAULT = 4 };
    CALL_ON_STREAM;
    return kind == DEFAULT ? start_copy(stream, dest, source, len) : INVALID_VALUE;
}

EXPORT int hipMemcpy2DAsync(void *dest, size_t dest_pitch, const void *source, size_t source_pitch,
                            size_t len, size_t rows, int kind, struct stream *stream) {
    enum { DEFAULT = 4 };
    CALL_ON_STREAM;
    REQUIRE(kind == DEFAULT, INVALID_VALUE);
    return start_rows(stream, dest, dest_pitch, source, source_pitch, len, rows);
}

/* ---- Streams. Each priority has its own hardware queues, and a new stream takes the least used. */

enum { HIGH = -1, NORMAL, LOW, QUEUES = 4 };

static int users[MOST_DEVICES * 3 * QUEUES + 1];

static enum status create_in_pool(struct stream **stream, unsigned flags, int priority) {
    int first = 1 + QUEUES * (3 * current + (priority > NORMAL) + (priority > HIGH)), best = first;
    for (int queue = first; queue < first + QUEUES; queue++)
        best = users[queue] < users[best] ? queue : best;
    users[best]++;
    return create_stream(stream, flags, best);
}

EXPORT int hipStreamCreateWithFlags(struct stream **stream, unsigned flags) {
    CALL;
    return create_in_pool(stream, flags, NORMAL);
}

EXPORT int hipStreamCreateWithPriority(struct stream **stream, unsigned flags, int priority) {
    CALL;
    return create_in_pool(stream, flags, priority);
}

EXPORT int hipDeviceGetStreamPriorityRange(int *least, int *greatest) {
    CALL;
    *least = LOW, *greatest = HIGH;
    return OK;
}

EXPORT int hipStreamDestroy(struct stream *stream) {
    RELEASE;
    users[stream_queue(stream)]--;
    close_stream(stream);
    return OK;
}

/* ---- What hipcc's objects call. A device variable is kept in its shadow on the host. ---- */

static struct {
    const void *shadows[8];
    size_t count;
} variables;

EXPORT void *__hipRegisterFatBinary(void *code) { return code; }
EXPORT void __hipUnregisterFatBinary(void *code) { (void)code; }

EXPORT void __hipRegisterVar(void *code, const void *shadow) {
    if (!code || variables.count == sizeof variables.shadows / sizeof *variables.shadows)
        misuse("cannot register the variable at %p", shadow);
    variables.shadows[variables.count++] = shadow;
}

static enum status copy_variable(const void *shadow, void *dest, const void *source, size_t len) {
    size_t at = 0;
    while (at < variables.count && variables.shadows[at] != shadow)
        at++;
    REQUIRE(at < variables.count, INVALID_SYMBOL);
    memcpy(dest, source, len);
    return OK;
}

EXPORT int hipMemcpyToSymbol(void *shadow, const void *source, size_t len) {
    CALL;
    return copy_variable(shadow, shadow, source, len);
}

EXPORT int hipMemcpyFromSymbol(void *dest, const void *shadow, size_t len) {
    CALL;
    return copy_variable(shadow, dest, shadow, len);
}
