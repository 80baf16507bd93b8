/* A version of queue.h for warps of one lane, whose atomics, fences and copies tell the checker. */
#include <functional>

typedef unsigned long long Word;

/* As in kernel.rs. */
static struct Checker {
    Word (*load)(const void *word, bool acquires);
    void (*store)(void *word, Word value);
    Word (*add)(void *word, Word value);
    Word (*compare_swap)(void *word, Word expected, Word value);
    void (*fence)();
    void (*pause)();
    void (*touch)(const void *bytes, bool writes);
} checker;

/* The headers' stores and updates are all relaxed. */
#define __atomic_load_n(word, order) checker.load(word, order != __ATOMIC_RELAXED)
#define __atomic_store_n(word, value, order) checker.store(word, value)
#define __atomic_fetch_add(word, value, order) checker.add(word, value)
#define __atomic_compare_exchange_n(word, expected, value, ...) \
    (*(expected) = checker.compare_swap(word, *(expected), value))
#define __atomic_thread_fence(order) checker.fence()

#define SIMULATOR_WARP 1
#define OXSHMEM_GPU_VENDOR <simulator/vendor.h>
#include <group.h>

#define copy_short(dest, source, ...) \
    (checker.touch(source, false), checker.touch(dest, true), copy_short(dest, source, __VA_ARGS__))
#include <version_of_queue.h>

const dim3 &simulated(int which) {
    static const dim3 first(0, 0, 0), one;
    return which < 2 ? first : one;
}

namespace oxshmem_gpu {

Lanes active_lanes() { return 1; }
Lanes ballot(Lanes, bool vote) { return vote; }
Word shuffle(Lanes, Word value, unsigned) { return value; }
void nap() { checker.pause(); }

static Word put(Queue *to, Word offset, Word byte) {
    return submit_value(to, 0, PUT_INLINE, offset, byte, 1);
}
static Word put_from(Queue *to, Word offset, Word address) {
    return submit(to, 0, PUT, offset, (char *)address, 1, WHEN_COMPLETE), 0;
}
static Word get(Queue *to, Word offset, Word) { return submit_value(to, 0, GET_INLINE, offset, 0, 1); }
static Word get_together(Queue *to, Word offset, Word) {
    char bytes[PAYLOAD + 1];
    return submit_together(to, 0, GET_INLINE, offset, bytes, sizeof bytes, AT_ONCE), bytes[0];
}
static Word fence(Queue *to, Word, Word) { return order(to), 0; }
static Word quiet(Queue *to, Word, Word) { return drain(to), 0; }

struct Calls {
    Word (*put)(Queue *, Word, Word);
    decltype(put) put_from, get, get_together, fence, quiet;
};

extern "C" __attribute__((visibility("default"))) Calls attach(Checker given) {
    checker = given;
    return {put, put_from, get, get_together, fence, quiet};
}

} // namespace oxshmem_gpu
