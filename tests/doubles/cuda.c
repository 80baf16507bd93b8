/*
 * A double of libcuda.so.1: the calls that oxshmem makes, over the pretend GPU of gpu.h.
 *
 *   GPU_DOUBLE_WRITES            the widest word that a stream can write, in bits (64)
 *   GPU_DOUBLE_VIRTUAL           0: devices have no virtual memory management
 *   GPU_DOUBLE_CAPABILITY        the major compute capability (9)
 *   GPU_DOUBLE_ORDERING          0: what adapters write needs a flush, as before Ampere (100)
 *   CUDA_DEVICE_MAX_CONNECTIONS  1: all streams share one queue to the compute engine
 *
 * Work goes to the engines as it does on an H200 with driver 580. A stream's write follows its last
 * work. Copies to the host, and those from it that are long or have several rows, go to a copy
 * engine. All else is for the compute engine.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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
    const struct range *whole = range && range->reservation ? range->reservation : range;
    for (unsigned i = 0; i < count; i++) {
        if (wanted[i] == MEMORY_TYPE)
            *(unsigned *)answers[i] = !range ? 0 : is_device_memory(range) ? DEVICE_TYPE : 1;
        else if (wanted[i] == DEVICE_ORDINAL)
            *(int *)answers[i] = range ? range->device : -2;
        else if (wanted[i] == RANGE_START)
            *(void **)answers[i] = range ? whole->base : NULL;
        else if (wanted[i] == RANGE_SIZE)
            *(size_t *)answers[i] = range ? whole->len : 0;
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

struct rectangle {
    struct {
        size_t x, y;
        int type;
        char *host, *device, *array;
        size_t pitch;
    } from, to;
    size_t width, height;
};

/* Returns the queue that the stream had. */
static int choose_engine(struct stream *stream, void *dest, const void *source, bool is_inline) {
    bool is_computed =
        is_device_memory(range_at(dest)) && (is_inline || is_device_memory(range_at(source)));
    int before = stream_queue(stream);
    use_queue(stream, is_computed ? compute_queue() : UNSHARED);
    return before;
}

EXPORT int cuMemcpyAsync(void *dest, const void *source, size_t len, struct stream *stream) {
    CALL_ON_STREAM;
    int before = choose_engine(stream, dest, source, len <= LONGEST_INLINE);
    enum status status = start_copy(stream, dest, source, len);
    if (status != OK)
        use_queue(stream, before);
    return status;
}

EXPORT int cuMemcpy2DAsync_v2(const struct rectangle *it, struct stream *stream) {
    CALL_ON_STREAM;
    REQUIRE(it->from.type == UNIFIED_TYPE && it->to.type == UNIFIED_TYPE, INVALID_VALUE);
    int before = choose_engine(stream, it->to.device, it->from.device, it->height == 1);
    enum status status = start_rows(stream, it->to.device, it->to.pitch, it->from.device,
                                    it->from.pitch, it->width, it->height);
    if (status != OK)
        use_queue(stream, before);
    return status;
}

struct operation {
    int type;
    void *word;
    uint64_t value;
    unsigned flags;
    uint64_t unused[2];
};

EXPORT int cuStreamBatchMemOp_v2(struct stream *stream, unsigned count,
                                 const struct operation *operations, unsigned flags) {
    enum { WRITE_32 = 2, WRITE_64 = 5 };
    CALL_ON_STREAM;
    REQUIRE(count < 256 && !flags, INVALID_VALUE);
    for (const struct operation *it = operations; it < operations + count; it++) {
        REQUIRE((it->type == WRITE_32 || it->type == WRITE_64) && !it->flags, INVALID_VALUE);
        REQUIRE(setting("GPU_DOUBLE_WRITES", 64) >= (it->type == WRITE_32 ? 32 : 64), NOT_SUPPORTED);
    }
    enum status status = OK;
    for (const struct operation *it = operations; it < operations + count && status == OK; it++)
        status = write_value(stream, it->word, it->type == WRITE_32 ? 4 : 8, it->value);
    return status;
}

struct launch_config {
    unsigned grid[3], block[3], shared;
    struct stream *stream;
    const struct {
        int id, unused, value;
    } *attributes;
    unsigned count;
};

/* Only to let a kernel start early. */
EXPORT int cuLaunchKernelEx(const struct launch_config *it, struct kernel *kernel, void **arguments,
                            void **extra) {
    enum { PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
    REQUIRE(it->count == 1 && it->attributes->id == PROGRAMMATIC_STREAM_SERIALIZATION, INVALID_VALUE);
    if (it->attributes->value && !kernel->awaits_its_turn)
        misuse("a kernel may start early, and would not wait for the one before it");
    return cuLaunchKernel(kernel, it->grid[0], it->grid[1], it->grid[2], it->block[0], it->block[1],
                          it->block[2], it->shared, it->stream, arguments, extra);
}

EXPORT int cuFlushGPUDirectRDMAWrites(int target, int scope) {
    enum { CURRENT_CONTEXT = 0, TO_OWNER = 100, TO_ALL_DEVICES = 200 };
    CALL_ON_DEVICE;
    REQUIRE(target == CURRENT_CONTEXT && (scope == TO_OWNER || scope == TO_ALL_DEVICES), INVALID_VALUE);
    tally.flushes++;
    return OK;
}

/* ---- Virtual memory management, with the rules that cuda.h gives for each call. ---- */

enum { GRANULE = 2 << 20, PINNED = 1, DESCRIPTOR = 1, ON_A_DEVICE = 1, READ_WRITE = 3 };

struct location {
    int type, device;
};

struct properties {
    int type, handle_types;
    struct location location;
    void *for_windows;
    unsigned char compression, is_for_rdma, unused[6];
};

struct physical {
    enum origin origin;
    int file, device;
    size_t len;
    bool is_shareable;
};

static bool has_virtual_memory(void) { return setting("GPU_DOUBLE_VIRTUAL", 1); }

static bool is_a_device(struct location it) {
    return it.type == ON_A_DEVICE && it.device >= 0 && it.device < device_count();
}

#define CALL_WITH(properties)                                                                      \
    CALL;                                                                                          \
    REQUIRE(has_virtual_memory(), NOT_SUPPORTED);                                                  \
    REQUIRE(properties->type == PINNED && is_a_device(properties->location), INVALID_VALUE);       \
    REQUIRE(!(properties->handle_types & ~DESCRIPTOR) && !properties->for_windows, INVALID_VALUE)

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { VIRTUAL_MEMORY = 102, POSIX_DESCRIPTORS = 103, RDMA_WITH_VIRTUAL_MEMORY = 110 };
    enum { MULTIPROCESSOR_COUNT = 16, CAPABILITY_MAJOR = 75, RDMA_WRITES_ORDERING = 118, MPS_ENABLED = 133 };
    CALL;
    REQUIRE(device >= 0 && device < device_count(), INVALID_DEVICE);
    if (attribute == MULTIPROCESSOR_COUNT)
        return *value = MULTIPROCESSORS, OK;
    if (attribute == MPS_ENABLED)
        return *value = setting("GPU_DOUBLE_MPS", 1), OK;
    if (attribute == CAPABILITY_MAJOR)
        return *value = setting("GPU_DOUBLE_CAPABILITY", 9), OK;
    if (attribute == RDMA_WRITES_ORDERING)
        return *value = setting("GPU_DOUBLE_ORDERING", 100), OK;
    *value = attribute != RDMA_WITH_VIRTUAL_MEMORY && has_virtual_memory();
    bool is_known = attribute == VIRTUAL_MEMORY || attribute == POSIX_DESCRIPTORS ||
                    attribute == RDMA_WITH_VIRTUAL_MEMORY;
    return is_known ? OK : INVALID_VALUE;
}

EXPORT int cuMemGetAllocationGranularity(size_t *granularity, const struct properties *wanted,
                                         int is_recommended) {
    CALL_WITH(wanted);
    *granularity = GRANULE;
    return is_recommended == 0 || is_recommended == 1 ? OK : INVALID_VALUE;
}

EXPORT int cuMemAddressReserve(void **address, size_t len, size_t align, void *hint,
                               uint64_t flags) {
    CALL;
    size_t page = getpagesize();
    (void)hint;
    REQUIRE(len && len % page == 0 && !(align & (align - 1)) && !flags, INVALID_VALUE);
    return reserve(address, len, align > page ? align : page);
}

EXPORT int cuMemAddressFree(void *address, size_t len) {
    RELEASE;
    unreserve(address, len);
    return OK;
}

EXPORT int cuMemCreate(struct physical **handle, size_t len, const struct properties *wanted,
                       uint64_t flags) {
    CALL_WITH(wanted);
    REQUIRE(len % GRANULE == 0 && !flags && !wanted->is_for_rdma, INVALID_VALUE);
    struct physical made = {DEVICE, -1, wanted->location.device, len, wanted->handle_types};
    enum status status = create_file(&made.file, len);
    if (status == OK)
        *(*handle = hold(sizeof made)) = made;
    return status;
}

EXPORT int cuMemRelease(struct physical *handle) {
    RELEASE;
    close(handle->file);
    let_go(handle);
    return OK;
}

EXPORT int cuMemExportToShareableHandle(int *file, const struct physical *handle, int type,
                                        uint64_t flags) {
    CALL;
    REQUIRE(type == DESCRIPTOR && handle->is_shareable && !flags, INVALID_VALUE);
    *file = fcntl(handle->file, F_DUPFD_CLOEXEC, 0);
    return OK;
}

/* The descriptor is passed as a pointer's value, and stays the caller's. */
EXPORT int cuMemImportFromShareableHandle(struct physical **handle, intptr_t file, int type) {
    CALL_ON_DEVICE;
    struct stat status;
    REQUIRE(type == DESCRIPTOR && fstat(file, &status) == 0 && status.st_size, INVALID_VALUE);
    *(*handle = hold(sizeof **handle)) = (struct physical){
        IMPORTED, fcntl(file, F_DUPFD_CLOEXEC, 0), current_device(), status.st_size, false};
    return OK;
}

EXPORT int cuMemMap(void *address, size_t len, size_t offset, const struct physical *it,
                    uint64_t flags) {
    CALL;
    REQUIRE(((uintptr_t)address | len) % GRANULE == 0 && len && len <= it->len, INVALID_VALUE);
    REQUIRE(!offset && !flags, INVALID_VALUE);
    return map_piece((struct range){
        .origin = it->origin, .base = address, .len = len, .device = it->device, .file = it->file});
}

static struct range *whole_piece(const void *address, size_t len) {
    struct range *range = range_at(address);
    return range && range->reservation && range->base == address && range->len == len ? range : NULL;
}

struct access {
    struct location location;
    int flags;
};

/* Only for one piece, and for the current device. */
EXPORT int cuMemSetAccess(void *address, size_t len, const struct access *access, size_t count) {
    CALL_ON_DEVICE;
    struct range *piece = whole_piece(address, len);
    REQUIRE(piece && count == 1 && is_a_device(access->location), INVALID_VALUE);
    piece->has_access = access->flags == READ_WRITE && access->location.device == current_device();
    return OK;
}

EXPORT int cuMemUnmap(void *address, size_t len) {
    RELEASE;
    const struct range *piece = whole_piece(address, len);
    if (!piece)
        misuse("the %zu bytes at %p are unmapped, but are not one mapping", len, address);
    return release(address, piece->origin);
}
