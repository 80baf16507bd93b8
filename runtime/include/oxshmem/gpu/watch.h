/* Waiting for, and testing, words of this PE that others update. */
#ifndef OXSHMEM_GPU_WATCH_H
#define OXSHMEM_GPU_WATCH_H

#include "backoff.h"
#include "peers.h"

namespace oxshmem_gpu {

template <class T> OXSHMEM_DEVICE bool compares(T found, int comparison, T value) {
    switch (comparison) {
    case SHMEM_CMP_EQ:
        return found == value;
    case SHMEM_CMP_NE:
        return found != value;
    case SHMEM_CMP_GT:
        return found > value;
    case SHMEM_CMP_GE:
        return found >= value;
    case SHMEM_CMP_LT:
        return found < value;
    default:
        return found <= value;
    }
}

template <class T>
OXSHMEM_DEVICE void check_watch(Ctx ctx, const T *words, u64 count, int comparison) {
    require(ctx, comparison >= SHMEM_CMP_EQ && comparison <= SHMEM_CMP_LE, BAD_COMPARISON,
            comparison);
    if (count > 0) {
        offset_of_word(ctx, words);
        offset_of(ctx, words, bytes_in(count, sizeof(T)));
    }
}

template <class T> OXSHMEM_DEVICE T look_at(const T *word) {
    return same_bits<T>(load_acquire((const Bits<T> *)word));
}

template <class T> OXSHMEM_DEVICE T watch(Ctx ctx, const T *word, int comparison = SHMEM_CMP_EQ) {
    check_watch(ctx, word, 1, comparison);
    return look_at(word);
}

template <class T> OXSHMEM_DEVICE bool test(Ctx ctx, const T *word, int comparison, T value) {
    return compares(watch(ctx, word, comparison), comparison, value);
}

template <class T> OXSHMEM_DEVICE T wait_until(Ctx ctx, const T *word, int comparison, T value) {
    check_watch(ctx, word, 1, comparison);
    for (Backoff backoff;; backoff.pause()) {
        T found = look_at(word);
        if (compares(found, comparison, value))
            return found;
    }
}

/* Words, less those whose status is not zero. V is T, or a pointer to one value for each. */
template <class T, class V> struct Set {
    const T *words;
    u64 count;
    const int *status;
    int comparison;
    V values;

    static OXSHMEM_DEVICE T value_of(T value, u64) { return value; }
    static OXSHMEM_DEVICE T value_of(const T *values, u64 index) { return values[index]; }

    OXSHMEM_DEVICE bool has(u64 index) const { return !status || !status[index]; }

    /* The loads of a pass need not wait for each other, so `acquire` follows one that succeeds. */
    OXSHMEM_DEVICE bool holds(u64 index) const {
        T found = same_bits<T>(load((const Bits<T> *)words + index));
        return compares(found, comparison, value_of(values, index));
    }
};

template <class T, class V> OXSHMEM_DEVICE bool watch_all(Ctx ctx, Set<T, V> set, bool waits) {
    check_watch(ctx, set.words, set.count, set.comparison);
    Backoff backoff;
    for (u64 index = 0; index < set.count; index++) {
        for (; set.has(index) && !set.holds(index); backoff.pause())
            if (!waits)
                return false;
    }
    order_for_system();
    return true;
}

/*
 * Counts the words that satisfy the condition, up to `most`, and writes their indices. It starts
 * anywhere if it wants only one, so that a series of calls finds each in the end.
 */
template <class T, class V>
OXSHMEM_DEVICE u64 watch_some(Ctx ctx, Set<T, V> set, size_t *indices, u64 most, bool waits) {
    check_watch(ctx, set.words, set.count, set.comparison);
    u64 start = most < set.count ? (u64)(ticks() * 2654435761u) * (u32)set.count >> 32 : 0;
    for (Backoff backoff;; backoff.pause()) {
        u64 found = 0;
        bool is_empty = true;
        for (u64 step = 0; step < set.count && found < most; step++) {
            u64 index = start + step < set.count ? start + step : start + step - set.count;
            is_empty &= !set.has(index);
            if (set.has(index) && set.holds(index))
                indices[found++] = index;
        }
        if (found)
            order_for_system();
        if (found || is_empty || !waits)
            return found;
    }
}

template <class T, class V> OXSHMEM_DEVICE size_t watch_any(Ctx ctx, Set<T, V> set, bool waits) {
    size_t index = ~(size_t)0;
    watch_some(ctx, set, &index, 1, waits);
    return index;
}

} // namespace oxshmem_gpu

#endif
