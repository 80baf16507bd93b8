/* The lock, the counts, injected failures and the list of devices. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long calls, held;
static pid_t initializer;
static bool has_ended, was_called_late;

long gpu_double_calls(void) { return __atomic_load_n(&calls, __ATOMIC_RELAXED); }

struct tally tally;
bool crashes_after_exit;

struct tally gpu_double_tally(void) {
    __attribute__((cleanup(end_call))) const enum status begun = begin_call(NULL, false);
    return tally;
}

long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? atol(text) : otherwise;
}

void misuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("GPU double: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

static bool is_to_fail(const char *function) {
    const char *wanted = getenv("GPU_DOUBLE_FAIL");
    if (!wanted)
        return false;
    long pe = setting("OXSHMEM_PE", 0);
    return pe == setting("GPU_DOUBLE_FAIL_PE", pe) &&
           (atol(wanted) == calls || strcmp(wanted, function) == 0);
}

enum status begin_call(const char *function, bool may_fail) {
    pthread_mutex_lock(&lock);
    if (has_ended) {
        if (function && crashes_after_exit)
            misuse("%s is called after the library's static destructors", function);
        was_called_late |= function != NULL;
        return DEINITIALIZED;
    }
    calls += may_fail;
    if (!may_fail || !is_to_fail(function))
        return OK;
    fprintf(stderr, "GPU double: failing %s\n", function);
    return INJECTED;
}

void end_call(const enum status *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

void outside_call(void *(*work)(void *), void *argument) {
    pthread_mutex_unlock(&lock);
    work(argument);
    pthread_mutex_lock(&lock);
}

static void *nap(void *unused) { return usleep(100), unused; }
void pause_call(void) { outside_call(nap, NULL); }

const char *status_text(enum status status) {
    switch (status) {
    case OUT_OF_MEMORY:
        return "out of memory";
    case NO_DEVICE:
        return "no device is detected";
    case INJECTED:
        return "injected failure";
    default:
        return "the double refuses this call";
    }
}

/* Like a vendor's runtime, it ends before the exit handlers that were there before it. */
static void end_runtime(void) {
    if (getpid() != initializer)
        return;
    pthread_mutex_lock(&lock);
    has_ended = true;
    pthread_mutex_unlock(&lock);
}

__attribute__((destructor)) static void report_leaks(void) {
    if (held && getpid() == initializer && !was_called_late && setting("GPU_DOUBLE_LEAKS", 0)) {
        fprintf(stderr, "GPU double: %ld objects leaked\n", held);
        fflush(NULL);
        _exit(97);
    }
}

enum status initialize(void) {
    REQUIRE(device_count() > 0, NO_DEVICE);
    if (!initializer)
        atexit(end_runtime);
    initializer = getpid();
    return OK;
}

void *hold(size_t size) {
    held++;
    return calloc(1, size);
}

void let_go(void *object) {
    held--;
    free(object);
}

int device_count(void) {
    long count = setting("GPU_DOUBLE_DEVICES", 2);
    return count < MOST_DEVICES ? count : MOST_DEVICES;
}

static enum status check_device(int device) {
    REQUIRE(initializer, NOT_INITIALIZED);
    REQUIRE(device >= 0 && device < device_count(), INVALID_DEVICE);
    return OK;
}

#define BUS "%04lx:%02x:00.0"

static long domain(void) { return setting("GPU_DOUBLE_ISOLATED", 0) * setting("OXSHMEM_PE", 0); }

enum status device_name(char *name, int len, int device) {
    REQUIRE(check_device(device) == OK, check_device(device));
    snprintf(name, len, "Test double %d", device);
    return OK;
}

enum status device_bus(char *bus, int len, int device) {
    REQUIRE(check_device(device) == OK, check_device(device));
    snprintf(bus, len, BUS, domain(), device);
    return OK;
}

enum status device_on_bus(int *device, const char *bus) {
    unsigned long its_domain;
    unsigned number;
    REQUIRE(sscanf(bus, BUS, &its_domain, &number) == 2, INVALID_DEVICE);
    REQUIRE((long)its_domain == domain() && (int)number < device_count(), INVALID_DEVICE);
    *device = number;
    return OK;
}

enum status peer_attribute(int *value, bool is_about_atomics, int device, int peer) {
    REQUIRE(device != peer, INVALID_DEVICE);
    *value = !is_about_atomics || setting("GPU_DOUBLE_PEERS", 1);
    return OK;
}
