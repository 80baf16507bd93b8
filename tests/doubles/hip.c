/*
 * A double of libamdhip64: the calls that oxshmem makes, over the pretend GPU of gpu.h.
 * It answers as ROCm 6 does, or with GPU_DOUBLE_ROCM=5 as ROCm 5.2.
 */
#include "gpu.h"

static _Thread_local int current;

static int current_device(void) { return current; }
static bool is_rocm_6(void) { return setting("GPU_DOUBLE_ROCM", 6) == 6; }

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

/* hiprtc. A program's code is its source. */

EXPORT const char *hiprtcGetErrorString(int status) { return status_text(status); }

EXPORT int hiprtcCreateProgram(char **program, const char *source, const char *name, int headers,
                               const char **texts, const char **names) {
    CALL;
    REQUIRE(name && !headers && !texts && !names, INVALID_VALUE);
    *program = strcpy(hold(strlen(source) + 1), source);
    return OK;
}

EXPORT int hiprtcCompileProgram(char *program, int count, const char **options) {
    CALL;
    return program && (!count || options) ? OK : INVALID_VALUE;
}

EXPORT int hiprtcGetCodeSize(char *program, size_t *len) {
    CALL;
    *len = strlen(program) + 1;
    return OK;
}

EXPORT int hiprtcGetCode(char *program, char *code) {
    CALL;
    strcpy(code, program);
    return OK;
}

EXPORT int hiprtcDestroyProgram(char **program) {
    RELEASE;
    let_go(*program);
    return OK;
}
