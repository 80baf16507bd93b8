/* Work waits in its stream until someone asks for it, or the engine thread comes round. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu.h"

enum { DELAY_US = 100 };
/* As in the framework's AmoKind. */
enum amo { FETCH, SWAP, COMPARE_SWAP, ADD, AND, OR, XOR };

struct work {
    struct work *next;
    enum { COPY, FILL, ATOMIC, KERNEL } what;
    void *dest, *result;
    const void *source;
    size_t len;
    enum amo amo;
    uint64_t operand, compare;
    int queue;
    struct running *running;
};

/* A kernel has a thread, since it may wait for work in other streams. */
struct running {
    struct launch launch;
    bool has_started, has_ended;
    pthread_t thread;
};

struct stream {
    struct stream *next;
    int device, queue;
    bool is_in_order;
    /* New work goes in at `place`. */
    struct work *first, **place;
    unsigned long started, done;
};

static struct stream *streams;
static sem_t doorbell;
static bool has_engine, has_rung;
static struct {
    int queue;
    const uint64_t *word;
} waiter;

#define APPLY(type)                                                                                \
    static uint64_t apply_##type(type *word, const struct work *work) {                            \
        type operand = work->operand, old = work->compare;                                         \
        switch (work->amo) {                                                                       \
        case FETCH:                                                                                \
            return __atomic_load_n(word, __ATOMIC_SEQ_CST);                                        \
        case SWAP:                                                                                 \
            return __atomic_exchange_n(word, operand, __ATOMIC_SEQ_CST);                           \
        case COMPARE_SWAP:                                                                         \
            return __sync_val_compare_and_swap(word, old, operand);                                \
        case ADD:                                                                                  \
            return __sync_fetch_and_add(word, operand);                                            \
        case AND:                                                                                  \
            return __sync_fetch_and_and(word, operand);                                            \
        case OR:                                                                                   \
            return __sync_fetch_and_or(word, operand);                                             \
        case XOR:                                                                                  \
            return __sync_fetch_and_xor(word, operand);                                            \
        }                                                                                          \
        misuse("there is no atomic operation %d", work->amo);                                      \
    }
APPLY(uint32_t)
APPLY(uint64_t)

/* Addresses are looked up only now, so that memory which was freed too early faults. */
static void perform(const struct work *work) {
    void *dest = bytes_at(work->dest, work->len);
    if (work->what == COPY) {
        memcpy(dest, bytes_at(work->source, work->len), work->len);
    } else if (work->what == FILL) {
        memset(dest, work->operand, work->len);
    } else {
        uint64_t old = work->len == 4 ? apply_uint32_t(dest, work) : apply_uint64_t(dest, work);
        if (work->result)
            memcpy(bytes_at(work->result, sizeof old), &old, sizeof old);
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void gpu_double_await(struct stream *stream, const uint64_t *word) {
    __attribute__((cleanup(end_call))) const enum status begun = begin_call(NULL, false);
    waiter.queue = stream->queue;
    waiter.word = word;
}

static bool is_behind_the_waiter(const struct work *work) {
    if (waiter.word && *(const uint64_t *)bytes_at(waiter.word, sizeof *waiter.word))
        waiter.word = NULL;
    return waiter.word && work->queue != UNSHARED && work->queue == waiter.queue;
}

static void *run_kernel(void *it) {
    struct running *running = it;
    const struct launch *launch = &running->launch;
    launch->kernel->run(launch->blocks, launch->threads, launch->argument);
    __atomic_store_n(&running->has_ended, true, __ATOMIC_RELEASE);
    return NULL;
}

static bool has_run(struct running *running) {
    if (!running->has_started && pthread_create(&running->thread, NULL, run_kernel, running) != 0)
        misuse("cannot start a kernel's thread");
    running->has_started = true;
    if (!__atomic_load_n(&running->has_ended, __ATOMIC_ACQUIRE))
        return false;
    pthread_join(running->thread, NULL);
    free(running);
    return true;
}

/* Does what it can up to the event, and says whether it got there. */
static bool advance(struct event event) {
    struct stream *stream = event.stream;
    while (stream && stream->done < event.position) {
        struct work *work = stream->first;
        if (is_behind_the_waiter(work) || (work->what == KERNEL && !has_run(work->running)))
            return false;
        if (work->what != KERNEL)
            perform(work);
        stream->first = work->next;
        if (stream->place == &work->next)
            stream->place = &stream->first;
        stream->done++;
        free(work);
    }
    return true;
}

static bool advance_all(void) {
    bool is_done = true;
    for (struct stream *stream = streams; stream; stream = stream->next)
        is_done &= advance((struct event){stream, stream->started});
    return is_done;
}

void wait_for(struct event event) {
    while (!advance(event))
        pause_call();
}

void wait_for_all(void) {
    while (!advance_all())
        pause_call();
}

static void ring(void) {
    if (!has_rung)
        has_rung = sem_post(&doorbell) == 0;
}

static void *engine(void *unused) {
    for (;;) {
        sem_wait(&doorbell);
        usleep(DELAY_US);
        enum status status = begin_call(NULL, false);
        has_rung = false;
        if (status == OK && !advance_all())
            ring();
        end_call(&status);
    }
    return unused;
}

struct stream *open_stream(int device, bool is_in_order) {
    if (!has_engine) {
        pthread_t thread;
        sigset_t all, before;
        sigfillset(&all);
        sigdelset(&all, SIGSEGV);
        sem_init(&doorbell, 0, 0);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        has_engine = pthread_create(&thread, NULL, engine, NULL) == 0;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    struct stream *stream = hold(sizeof *stream);
    *stream = (struct stream){streams, device, UNSHARED, is_in_order, .place = &stream->first};
    return streams = stream;
}

int stream_device(const struct stream *stream) { return stream->device; }

void use_queue(struct stream *stream, int queue) { stream->queue = queue; }
int stream_queue(const struct stream *stream) { return stream->queue; }

void close_stream(struct stream *stream) {
    wait_for(record(stream));
    struct stream **link = &streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    let_go(stream);
}

struct event record(struct stream *stream) {
    while (*stream->place)
        stream->place = &(*stream->place)->next;
    return (struct event){stream, stream->started};
}

static bool is_on_another(const struct stream *stream, const void *address) {
    const struct range *range = range_at(address);
    return range && range->origin == DEVICE && range->device != stream->device;
}

static enum status append(struct stream *stream, struct work work) {
    work.queue = stream->queue;
    work.next = *stream->place;
    *stream->place = memcpy(malloc(sizeof work), &work, sizeof work);
    stream->started++;
    if (stream->is_in_order)
        record(stream);
    ring();
    return OK;
}

static enum status start(struct stream *stream, struct work work) {
    REQUIRE(stream, INVALID_HANDLE);
    REQUIRE(bytes_at(work.dest, work.len), INVALID_VALUE);
    REQUIRE(work.what == COPY || range_at(work.dest), INVALID_VALUE);
    if (work.what == ATOMIC && (uintptr_t)work.dest % work.len != 0)
        misuse("a misaligned word at %p", work.dest);
    if (work.what != COPY && is_on_another(stream, work.dest))
        misuse("device %d stores to %p, which is another's, without peer access", stream->device,
               work.dest);
    return append(stream, work);
}

enum status start_copy(struct stream *stream, void *dest, const void *source, size_t len) {
    REQUIRE(bytes_at(source, len), INVALID_VALUE);
    tally.copies++;
    tally.foreign += is_on_another(stream, dest) || is_on_another(stream, source);
    tally.pageable += range_at(dest) && range_at(source) ? 0 : len;
    return start(stream, (struct work){.what = COPY, .dest = dest, .source = source, .len = len});
}

enum status start_rows(struct stream *stream, char *dest, size_t dest_pitch, const char *source,
                       size_t source_pitch, size_t len, size_t rows) {
    REQUIRE(len && rows && len <= dest_pitch && len <= source_pitch, INVALID_VALUE);
    REQUIRE(dest_pitch <= INT32_MAX && source_pitch <= INT32_MAX, INVALID_VALUE);
    /* Nothing promises that rows may cross between pieces. */
    REQUIRE(range_at(dest) == range_at(dest + (rows - 1) * dest_pitch + len - 1), INVALID_VALUE);
    if (len == dest_pitch && len == source_pitch)
        return start_copy(stream, dest, source, len * rows);
    enum status status = OK;
    size_t copies = tally.copies;
    for (size_t row = 0; row < rows && status == OK; row++)
        status = start_copy(stream, dest + row * dest_pitch, source + row * source_pitch, len);
    tally.copies = copies + 1;
    return status;
}

enum status start_kernel(struct stream *stream, const struct launch *launch) {
    struct running *running = calloc(1, sizeof *running);
    running->launch = *launch;
    tally.kernels++;
    if (stream)
        return append(stream, (struct work){.what = KERNEL, .running = running});
    outside_call(run_kernel, running);
    free(running);
    return OK;
}

enum status start_fill(struct stream *stream, void *dest, int byte, size_t len) {
    return start(stream, (struct work){.what = FILL, .dest = dest, .len = len, .operand = byte});
}

enum status start_write(struct stream *stream, void *word, size_t width, uint64_t value) {
    struct work work = {.what = ATOMIC, .dest = word, .len = width, .amo = SWAP, .operand = value};
    return start(stream, work);
}

enum status start_atomic(struct stream *stream, void *const *arguments) {
    uint64_t values[6];
    for (int i = 0; i < 6; i++)
        memcpy(&values[i], arguments[i], sizeof *values);
    if (!range_at((void *)values[1]))
        misuse("a kernel cannot reach %p", (void *)values[1]);
    return start(stream, (struct work){.what = ATOMIC,
                                       .dest = (void *)values[0],
                                       .result = (void *)values[1],
                                       .len = values[2],
                                       .amo = values[3],
                                       .operand = values[4],
                                       .compare = values[5]});
}
