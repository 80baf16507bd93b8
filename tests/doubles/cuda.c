/*
 * A double of libcuda.so.1: the calls that oxshmem makes, over the pretend GPU of gpu.h.
 *
 *   GPU_DOUBLE_WRITES            the widest word that a stream can write, in bits (64)
 *   CUDA_DEVICE_MAX_CONNECTIONS  1: all streams share one queue to the compute engine
 *
 * Work goes to the engines as it does on an H200 with driver 580. A stream's write follows its last
 * work. Copies to the host, and those from it that are long or have several rows, go to a copy
 * engine. All else is for the compute engine.
 */
#include "gpu.h"

enum { DEEPEST = 16, LONGEST_INLINE = 64 << 10, DEVICE_TYPE = 2, UNIFIED_TYPE = 4 };

struct context {
    int device;
    /* Of a primary context: one held object for each retain. */
    int retains;
    void *held[64];
};

static struct context primaries[MOST_DEVICES];
static _Thread_local struct context *stack[DEEPEST];
static _Thread_local int depth;

static int current_device(void) { return depth ? stack[depth - 1]->device : -1; }

static int compute_queue(void) { return setting("CUDA_DEVICE_MAX_CONNECTIONS", 8) == 1; }
static void before_kernel(struct stream *stream) { use_queue(stream, compute_queue()); }

#define NAME(cuda, hip) cuda
#define IPC_FLAGS 1
#include "alike.h"

EXPORT int cuDriverGetVersion(int *version) {
    CALL;
    *version = 12080;
    return OK;
}

EXPORT int cuGetErrorString(int status, const char **text) {
    *text = status_text(status);
    return OK;
}

EXPORT int cuGetErrorName(int status, const char **name) {
    *name = status == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
            : status == NO_DEVICE   ? "CUDA_ERROR_NO_DEVICE"
                                    : "CUDA_ERROR_UNKNOWN";
    return OK;
}

EXPORT int cuDevicePrimaryCtxRetain(struct context **context, int device) {
    CALL;
    REQUIRE(device >= 0 && device < device_count(), INVALID_DEVICE);
    struct context *primary = &primaries[device];
    REQUIRE(primary->retains < (int)(sizeof primary->held / sizeof(void *)), OUT_OF_MEMORY);
    primary->device = device;
    primary->held[primary->retains++] = hold(1);
    *context = primary;
    return OK;
}

EXPORT int cuDevicePrimaryCtxRelease_v2(int device) {
    RELEASE;
    struct context *primary = &primaries[device];
    if (!primary->retains)
        misuse("the primary context is released too often");
    let_go(primary->held[--primary->retains]);
    return OK;
}

EXPORT int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    CALL;
    *flags = 0;
    *is_active = primaries[device].retains > 0;
    return OK;
}

static int push(struct context *context) {
    REQUIRE(context && depth < DEEPEST, INVALID_CONTEXT);
    stack[depth++] = context;
    return OK;
}

EXPORT int cuCtxCreate_v2(struct context **context, unsigned flags, int device) {
    CALL;
    (void)flags;
    *context = hold(sizeof **context);
    (*context)->device = device;
    return push(*context);
}

EXPORT int cuCtxDestroy_v2(struct context *context) {
    RELEASE;
    depth -= depth && stack[depth - 1] == context;
    let_go(context);
    return OK;
}

EXPORT int cuCtxPushCurrent_v2(struct context *context) {
    CALL;
    return push(context);
}

EXPORT int cuCtxPopCurrent_v2(struct context **context) {
    RELEASE;
    if (!depth)
        misuse("there is no context to pop");
    *context = stack[--depth];
    return OK;
}

EXPORT int cuCtxGetCurrent(struct context **context) {
    CALL;
    *context = depth ? stack[depth - 1] : NULL;
    return OK;
}

EXPORT int cuCtxGetDevice(int *device) {
    CALL_ON_DEVICE;
    *device = current_device();
    return OK;
}

EXPORT int cuPointerGetAttributes(unsigned count, const int *wanted, void **answers,
                                  const void *address) {
    enum { MEMORY_TYPE = 2, DEVICE_ORDINAL = 9, RANGE_START = 11, RANGE_SIZE = 12 };
    CALL;
    const struct range *range = range_at(address);
    for (unsigned i = 0; i < count; i++) {
        if (wanted[i] == MEMORY_TYPE)
            *(unsigned *)answers[i] = !range ? 0 : is_device_memory(range) ? DEVICE_TYPE : 1;
        else if (wanted[i] == DEVICE_ORDINAL)
            *(int *)answers[i] = range ? range->device : -2;
        else if (wanted[i] == RANGE_START)
            *(void **)answers[i] = range ? range->base : NULL;
        else if (wanted[i] == RANGE_SIZE)
            *(size_t *)answers[i] = range ? range->len : 0;
        else
            return INVALID_VALUE;
    }
    return OK;
}

EXPORT int cuMemAllocManaged(void **address, size_t len, unsigned flags) {
    CALL_ON_DEVICE;
    REQUIRE(flags == 1, INVALID_VALUE);
    struct range wanted = {.len = len, .device = current_device(), .is_managed = true};
    return allocate(address, wanted);
}

EXPORT int cuStreamCreate(struct stream **stream, unsigned flags) {
    CALL_ON_DEVICE;
    return create_stream(stream, flags, compute_queue());
}

EXPORT int cuStreamDestroy_v2(struct stream *stream) {
    RELEASE;
    close_stream(stream);
    return OK;
}

static enum status copy(struct stream *stream, void *dest, const void *source, size_t len,
                        bool is_inline) {
    bool is_computed =
        is_device_memory(range_at(dest)) && (is_inline || is_device_memory(range_at(source)));
    int before = stream_queue(stream);
    use_queue(stream, is_computed ? compute_queue() : UNSHARED);
    enum status status = start_copy(stream, dest, source, len);
    if (status != OK)
        use_queue(stream, before);
    return status;
}

EXPORT int cuMemcpyAsync(void *dest, const void *source, size_t len, struct stream *stream) {
    CALL_ON_STREAM;
    return copy(stream, dest, source, len, len <= LONGEST_INLINE);
}

struct rectangle {
    struct {
        size_t x, y;
        int type;
        void *host, *device, *array;
        size_t pitch;
    } from, to;
    size_t width, height;
};

/* Only for rows that follow each other. */
EXPORT int cuMemcpy2DAsync_v2(const struct rectangle *it, struct stream *stream) {
    CALL_ON_STREAM;
    REQUIRE(it->from.type == UNIFIED_TYPE && it->to.type == UNIFIED_TYPE, INVALID_VALUE);
    REQUIRE(it->from.pitch == it->width && it->to.pitch == it->width, INVALID_VALUE);
    REQUIRE(it->width && it->height, INVALID_VALUE);
    return copy(stream, it->to.device, it->from.device, it->width * it->height, it->height == 1);
}
