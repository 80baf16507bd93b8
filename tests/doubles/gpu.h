/*
 * A pretend GPU, behind the doubles of each vendor's library.
 *
 * Its pointers fault when the CPU touches them. Work on a stream is done as late as is allowed:
 * when someone waits for it, or else by a thread a little later. The environment can set:
 *
 *   GPU_DOUBLE_DEVICES  how many devices there are (2)
 *   GPU_DOUBLE_MEMORY   the largest allocation, in bytes (4 GiB)
 *   GPU_DOUBLE_PEERS    0 if devices have no atomics on each other, so that importing is a misuse
 *   GPU_DOUBLE_MPS      0: CUDA says that processes take turns at a device
 *   GPU_DOUBLE_ISOLATED 1: each PE has devices of its own, and sees no others, as under Slurm
 *   GPU_DOUBLE_FAIL     N: the Nth call fails. NAME: every call of that function fails.
 *                       Calls that give something back, and so could only leak, do not count.
 *   GPU_DOUBLE_FAIL_PE  the one PE in which they do
 *   GPU_DOUBLE_KERNELS  1: device pointers do not fault, for kernels that the CPU simulates
 *   GPU_DOUBLE_PROGRAM  the library's kernels, built for the simulator. Without it they do not load.
 *   GPU_DOUBLE_LEAKS    1: a process that ends with anything still held says so, and fails
 *
 * Each vendor's file lists its own settings.
 */
#ifndef GPU_DOUBLE_H
#define GPU_DOUBLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../programs/support/simulator/program.h"
#include "../programs/support/tally.h"

#define EXPORT __attribute__((visibility("default")))

enum { MOST_DEVICES = 8 };

/* For tests, which find it with dlsym. */
EXPORT long gpu_double_calls(void);
EXPORT struct tally gpu_double_tally(void);
/*
 * Stands for a kernel that waits until a device word is not zero, with another behind it in its
 * stream. Until then, no work in the same hardware queue starts.
 */
struct stream;
EXPORT void gpu_double_await(struct stream *stream, const uint64_t *word);
/* Where an adapter finds device memory, or NULL for any other address. */
EXPORT void *gpu_double_bus_address(const void *address);

/* ---- Calls. Each vendor's function starts with CALL or RELEASE, which hold the one lock. ---- */

/* The numbers are those that CUDA and HIP share. */
enum status {
    OK = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    DEINITIALIZED = 4,
    INVALID_SYMBOL = 13,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    ALREADY_REGISTERED = 712,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
    INJECTED = 999,
};

enum status begin_call(const char *function, bool may_fail);
void end_call(const enum status *unused);
/* Lets other threads make calls for a moment. */
void pause_call(void);
/* The same, until `work` returns. */
void outside_call(void *(*work)(void *), void *argument);
const char *status_text(enum status status);
long setting(const char *name, long otherwise);
__attribute__((noreturn, format(printf, 1, 2))) void misuse(const char *format, ...);

/* A vendor with other codes defines this first. */
#ifndef CODE
#define CODE(status) (status)
#endif

#define REQUIRE(condition, status)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return CODE(status);                                                                   \
    } while (0)
#define BEGIN(may_fail)                                                                            \
    __attribute__((cleanup(end_call))) const enum status begun = begin_call(__func__, may_fail);   \
    REQUIRE(begun == OK, begun)
#define CALL BEGIN(true)
#define RELEASE BEGIN(false)

extern struct tally tally;
/* Whether a call after the runtime's exit handler is a misuse, and not only an error. */
extern bool crashes_after_exit;

enum status initialize(void);
int device_count(void);
/* Zeroed memory for a handle, which counts as held until it is let go. */
void *hold(size_t size);
void let_go(void *object);

/* ---- Devices ---- */

enum status device_name(char *name, int len, int device);
enum status device_bus(char *bus, int len, int device);
enum status device_on_bus(int *device, const char *bus);
enum status peer_attribute(int *value, bool is_about_atomics, int device, int peer);

/* ---- Memory ---- */

enum origin { DEVICE, IMPORTED, HOST, REGISTERED };

struct range {
    struct range *next;
    enum origin origin;
    char *base;
    size_t len;
    /* Where the bytes really are. */
    char *bytes;
    int device, file;
    /* Where it starts in the file. */
    size_t offset;
    /* If it is spread over two tiles, the file has only the first half. */
    bool is_on_two_tiles, is_managed, is_coarse;
    /* Of a piece that is mapped at reserved addresses: all of those, and whether it may be used. */
    const struct range *reservation;
    bool has_access;
    /* The vendor's own. */
    unsigned long tag;
};

typedef struct {
    char reserved[64];
} ipc_handle;

struct range *range_at(const void *address);
bool is_device_memory(const struct range *range);
enum status bounds_of(void **base, size_t *len, const void *address);
/* Device memory of that length, on that device, and with those traits. */
enum status allocate(void **address, struct range wanted);
enum status allocate_host(void **address, size_t len);
enum status register_host(void *address, size_t len);
enum status import_file(void **address, int file, size_t len, int device);
enum status export_handle(ipc_handle *handle, const void *address);
enum status import_handle(void **address, ipc_handle handle);
enum status release(void *address, enum origin origin);
/*
 * The real bytes, or NULL if the span starts in a known range and runs out of it. It may run from
 * one piece of a reservation into the next.
 */
char *bytes_at(const void *address, size_t len);

enum status create_file(int *file, size_t len);
enum status reserve(void **address, size_t len, size_t align);
void unreserve(void *address, size_t len);
/* Maps a whole file at `wanted.base`, with no access. */
enum status map_piece(struct range wanted);

/* ---- Streams ---- */

/* A point in a stream. */
struct event {
    struct stream *stream;
    unsigned long position;
};

/* Unless it is in order, what lies between two events is done backwards. */
struct stream *open_stream(int device, bool is_in_order);
int stream_device(const struct stream *stream);
/* The hardware queue for its next work. It starts with one that no other stream shares. */
enum { UNSHARED = 0 };
void use_queue(struct stream *stream, int queue);
int stream_queue(const struct stream *stream);
void close_stream(struct stream *stream);
enum status start_copy(struct stream *stream, void *dest, const void *source, size_t len);
/* So many rows of `len` bytes, which count as one copy. */
enum status start_rows(struct stream *stream, char *dest, size_t dest_pitch, const char *source,
                       size_t source_pitch, size_t len, size_t rows);
enum status start_fill(struct stream *stream, void *dest, int byte, size_t len);
enum status start_write(struct stream *stream, void *word, size_t width, uint64_t value);
/* What the kinds' kernel does, with its six arguments. */
enum status start_atomic(struct stream *stream, void *const *arguments);
/* A kernel of the library's, with a copy of its argument. */
struct launch {
    const struct simulated_kernel *kernel;
    unsigned blocks, threads;
    _Alignas(16) char argument[4096];
};
/* The default stream runs it at once, since the program's simulated kernels do not wait for any. */
enum status start_kernel(struct stream *stream, const struct launch *launch);
struct event record(struct stream *stream);
void wait_for(struct event event);
void wait_for_all(void);

#endif
