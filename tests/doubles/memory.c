/* Device memory is a memfd, mapped where the program does not know, and a range that faults. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gpu.h"

/* So much of a new allocation is filled with junk. */
enum { SPOILED = 1 << 20 };
enum { TILE_PAGE = 64 << 10 };

struct exported {
    pid_t pid;
    int file, device;
    size_t len;
    bool is_coarse;
};

static struct range *ranges, *reservations;

static struct range *find(struct range *range, const void *address) {
    while (range && (uintptr_t)address - (uintptr_t)range->base >= range->len)
        range = range->next;
    return range;
}

struct range *range_at(const void *address) { return find(ranges, address); }

bool is_device_memory(const struct range *range) {
    return range && (range->origin == DEVICE || range->origin == IMPORTED);
}

enum status bounds_of(void **base, size_t *len, const void *address) {
    const struct range *range = range_at(address);
    REQUIRE(range, NOT_FOUND);
    *base = range->base;
    *len = range->len;
    return OK;
}

char *bytes_at(const void *address, size_t len) {
    const struct range *range = range_at(address);
    if (!range)
        return find(reservations, address) ? NULL : (char *)address;
    if (range->reservation && !range->has_access)
        misuse("%p is used, and no device was given access to it", address);
    size_t offset = (const char *)address - range->base, rest = range->len - offset;
    const struct range *next = len > rest ? range_at(range->base + range->len) : NULL;
    bool goes_on = next && next->reservation && next->reservation == range->reservation;
    return len <= rest || (goes_on && bytes_at(next->base, len - rest)) ? range->bytes + offset
                                                                        : NULL;
}

void *gpu_double_bus_address(const void *address) {
    __attribute__((cleanup(end_call))) const enum status begun = begin_call(NULL, false);
    return is_device_memory(range_at(address)) ? bytes_at(address, 0) : NULL;
}

static enum status add(void **address, struct range range) {
    range.next = ranges;
    ranges = hold(sizeof range);
    *ranges = range;
    *address = range.base;
    return OK;
}

static size_t first_tile(const struct range *range) {
    size_t half = (range->len / 2 + TILE_PAGE - 1) / TILE_PAGE * TILE_PAGE;
    return range->is_on_two_tiles && range->len > TILE_PAGE ? half : range->len;
}

static enum status map(void **address, struct range range) {
    int all = PROT_READ | PROT_WRITE;
    int access = range.is_managed || setting("GPU_DOUBLE_KERNELS", 0) ? all : PROT_NONE;
    int how = MAP_SHARED | (range.reservation ? MAP_FIXED : 0);
    range.base = mmap(range.base, range.len, access, how, range.file, range.offset);
    range.bytes = mmap(range.bytes, range.len, all, how, range.file, range.offset);
    if (range.base == MAP_FAILED || range.bytes == MAP_FAILED)
        misuse("cannot map %zu bytes: %m", range.len);
    size_t first = first_tile(&range);
    if (first < range.len)
        mmap(range.bytes + first, range.len - first, all, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED,
             -1, 0);
    madvise(range.bytes, range.len, MADV_DONTDUMP);
    if (range.origin == DEVICE && !range.reservation)
        memset(range.bytes, 0xA5, range.len < SPOILED ? range.len : SPOILED);
    return add(address, range);
}

static enum status check_size(size_t len) {
    REQUIRE(len > 0, INVALID_VALUE);
    return len <= (size_t)setting("GPU_DOUBLE_MEMORY", 4L << 30) ? OK : OUT_OF_MEMORY;
}

enum status allocate(void **address, struct range wanted) {
    REQUIRE(check_size(wanted.len) == OK, check_size(wanted.len));
    wanted.origin = DEVICE;
    wanted.file = memfd_create("gpu-double", MFD_CLOEXEC);
    if (wanted.file < 0 || ftruncate(wanted.file, wanted.offset + first_tile(&wanted)) != 0)
        misuse("cannot make %zu bytes: %m", wanted.len);
    return map(address, wanted);
}

enum status create_file(int *file, size_t len) {
    REQUIRE(check_size(len) == OK, check_size(len));
    char junk[4096];
    memset(junk, 0xA5, sizeof junk);
    *file = memfd_create("gpu-double", MFD_CLOEXEC);
    if (*file < 0 || write(*file, junk, sizeof junk) < 0 || ftruncate(*file, len) != 0)
        misuse("cannot make %zu bytes: %m", len);
    return OK;
}

static char *no_access(char *at, size_t len) {
    return mmap(at, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
}

enum status reserve(void **address, size_t len, size_t align) {
    char *room = len < 1UL << 46 ? no_access(NULL, 2 * len + align) : MAP_FAILED;
    REQUIRE(room != MAP_FAILED, OUT_OF_MEMORY);
    size_t skipped = -(uintptr_t)room % align;
    char *base = *address = room + skipped;
    munmap(room, skipped);
    munmap(base + 2 * len, align - skipped);
    struct range range = {.next = reservations, .base = base, .len = len, .bytes = base + len};
    *(reservations = hold(sizeof range)) = range;
    return OK;
}

void unreserve(void *address, size_t len) {
    struct range **link = &reservations;
    while (*link && ((*link)->base != address || (*link)->len != len))
        link = &(*link)->next;
    struct range *reservation = *link;
    if (!reservation)
        misuse("the %zu bytes at %p are freed, but are not one reservation", len, address);
    for (const struct range *range = ranges; range; range = range->next)
        if (range->reservation == reservation)
            misuse("the reservation at %p is freed with a piece in it", address);
    *link = reservation->next;
    munmap(address, 2 * len);
    let_go(reservation);
}

enum status map_piece(struct range wanted) {
    const struct range *all = wanted.reservation = find(reservations, wanted.base);
    char *end = wanted.base + wanted.len;
    REQUIRE(all && end <= all->base + all->len, INVALID_VALUE);
    for (const struct range *range = ranges; range; range = range->next)
        REQUIRE(end <= range->base || range->base + range->len <= wanted.base, INVALID_VALUE);
    if (wanted.origin == IMPORTED && !setting("GPU_DOUBLE_PEERS", 1))
        misuse("memory is mapped where atomics would not hold");
    wanted.bytes = all->bytes + (wanted.base - all->base);
    return map(&(void *){0}, wanted);
}

enum status allocate_host(void **address, size_t len) {
    char *bytes;
    REQUIRE(len > 0, INVALID_VALUE);
    REQUIRE(posix_memalign((void **)&bytes, 4096, len) == 0, OUT_OF_MEMORY);
    return add(address, (struct range){.origin = HOST, .base = bytes, .len = len, .bytes = bytes});
}

enum status register_host(void *address, size_t len) {
    char *base = address;
    for (const struct range *range = ranges; range; range = range->next)
        REQUIRE(base + len <= range->base || range->base + range->len <= base, ALREADY_REGISTERED);
    tally.registered += len;
    return add(&address,
               (struct range){.origin = REGISTERED, .base = base, .len = len, .bytes = base});
}

enum status import_file(void **address, int file, size_t len, int device) {
    struct stat status;
    REQUIRE(fstat(file, &status) == 0 && len > 0 && (size_t)status.st_size >= len, INVALID_HANDLE);
    if (!setting("GPU_DOUBLE_PEERS", 1))
        misuse("memory is mapped where atomics would not hold");
    return map(address,
               (struct range){.origin = IMPORTED, .len = len, .device = device, .file = file});
}

enum status export_handle(ipc_handle *handle, const void *address) {
    const struct range *range = range_at(address);
    REQUIRE(range && range->origin == DEVICE && range->base == address, INVALID_VALUE);
    REQUIRE(!range->is_managed && !range->reservation, INVALID_VALUE);
    struct exported exported = {getpid(), range->file, range->device, range->len, range->is_coarse};
    *handle = (ipc_handle){0};
    memcpy(handle, &exported, sizeof exported);
    return OK;
}

enum status import_handle(void **address, ipc_handle handle) {
    struct exported exported;
    char path[64];
    memcpy(&exported, &handle, sizeof exported);
    /* The real drivers refuse a process its own handle too. */
    REQUIRE(exported.pid != getpid(), INVALID_CONTEXT);
    if (exported.is_coarse)
        misuse("coarse-grained memory is mapped, where signals can hang and atomics be lost");
    snprintf(path, sizeof path, "/proc/%d/fd/%d", exported.pid, exported.file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    enum status status = import_file(address, file, exported.len, exported.device);
    close(file);
    return status;
}

enum status release(void *address, enum origin origin) {
    struct range **link = &ranges;
    while (*link && (*link)->base != address)
        link = &(*link)->next;
    struct range *range = *link;
    if (!range || range->origin != origin)
        misuse("%p is given back, but was not obtained in that way", address);
    if (origin == REGISTERED && msync(range->base, range->len, MS_ASYNC) != 0)
        misuse("%p was unmapped while it was registered", address);
    if (origin == REGISTERED)
        tally.registered -= range->len;
    *link = range->next;
    if (range->reservation) {
        no_access(range->base, range->len);
        no_access(range->bytes, range->len);
    } else if (is_device_memory(range)) {
        munmap(range->base, range->len);
        munmap(range->bytes, range->len);
    }
    if (origin == DEVICE && !range->reservation)
        close(range->file);
    if (origin == HOST)
        free(range->bytes);
    let_go(range);
    return OK;
}
