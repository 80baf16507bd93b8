/* The threads that make a call together, and how they share a copy. */
#ifndef OXSHMEM_GPU_GROUP_H
#define OXSHMEM_GPU_GROUP_H

#include "vendor.h"

namespace oxshmem_gpu {

OXSHMEM_DEVICE u32 thread_rank() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
OXSHMEM_DEVICE u32 block_size() { return blockDim.x * blockDim.y * blockDim.z; }
OXSHMEM_DEVICE u32 lane() { return thread_rank() % warp_size(); }

OXSHMEM_DEVICE Lanes lanes_below(u32 lane) { return ((Lanes)1 << lane) - 1; }
OXSHMEM_DEVICE u32 count_of(Lanes lanes) { return __popcll(lanes); }
OXSHMEM_DEVICE u32 first_of(Lanes lanes) { return __ffsll((long long)lanes) - 1; }
OXSHMEM_DEVICE u32 last_of(Lanes lanes) { return 63 - __clzll((long long)lanes); }

/* Whether this lane's value is also the first lane's. */
OXSHMEM_DEVICE bool agrees(Lanes lanes, u64 value) {
    return shuffle(lanes, value, first_of(lanes)) == value;
}

template <class T> OXSHMEM_DEVICE T least(T a, T b) { return a < b ? a : b; }

/* For distances between mappings, which are no differences within one object. */
OXSHMEM_DEVICE char *moved(const void *address, u64 distance) {
    return (char *)((u64)address + distance);
}

/* Tells the compiler that it is global memory. */
OXSHMEM_DEVICE char *as_global(const void *address) { return global_at((u64)address); }

enum Scope { BY_THREAD, BY_WARP, BY_BLOCK };

/* The last warp of a block may be short. */
struct Group {
    Scope scope;

    OXSHMEM_DEVICE u32 rank() const {
        return scope == BY_BLOCK ? thread_rank() : scope == BY_WARP ? lane() : 0;
    }
    OXSHMEM_DEVICE u32 size() const {
        if (scope == BY_WARP)
            return least<u32>(block_size() - thread_rank() + lane(), warp_size());
        return scope == BY_BLOCK ? block_size() : 1;
    }
    OXSHMEM_DEVICE void sync() const {
        if (scope == BY_BLOCK)
            __syncthreads();
        else if (scope == BY_WARP)
            sync_lanes(lanes());
    }

    /* Of a warp. */
    OXSHMEM_DEVICE Lanes lanes() const { return ~(Lanes)0 >> (8 * sizeof(Lanes) - size()); }

    /* Its first warp, or its one thread. */
    OXSHMEM_DEVICE Group front() const { return {scope == BY_BLOCK ? BY_WARP : scope}; }
    OXSHMEM_DEVICE bool is_in_front() const { return rank() < warp_size(); }
};

struct alignas(16) Vector {
    u32 words[4];
};

/* From this length on, a copy repays the work of aligning it. */
enum { WIDE = 64 };

/* The program's data may be of any type, so its accesses must not move across a copy's. */
OXSHMEM_DEVICE void compiler_barrier() { asm volatile("" ::: "memory"); }

template <class W>
OXSHMEM_DEVICE void copy_as(char *dest, const char *source, u32 len, u32 rank, u32 size) {
#pragma unroll 1
    for (u32 at = rank * sizeof(W); at < len; at += size * sizeof(W))
        *(W *)(dest + at) = *(const W *)(source + at);
}

/* In the widest units that both addresses and the length allow. */
OXSHMEM_DEVICE void copy_short(char *dest, const char *source, u32 len, u32 rank, u32 size) {
    u32 bits = (u32)(u64)dest | (u32)(u64)source | len;
    compiler_barrier();
    if (bits % 16 == 0)
        copy_as<Vector>(dest, source, len, rank, size);
    else if (bits % 8 == 0)
        copy_as<u64>(dest, source, len, rank, size);
    else if (bits % 4 == 0)
        copy_as<u32>(dest, source, len, rank, size);
    else
        copy_as<char>(dest, source, len, rank, size);
    compiler_barrier();
}

template <int WIDTH> struct Aligned {
    enum { IN_FLIGHT = WIDTH };
    OXSHMEM_DEVICE Vector operator()(const Vector *source) const { return *source; }
};

/* Reads the 16 bytes that start `skew` bytes into a vector. */
template <int WIDTH> struct Skewed {
    enum { IN_FLIGHT = WIDTH / 2 };
    u32 skew;
    OXSHMEM_DEVICE Vector operator()(const Vector *source) const {
        Vector low = source[0], high = source[1], result;
        u32 words[8];
        /* An index that is not constant would move the words out of registers. */
#pragma unroll
        for (int i = 0; i < 4; i++)
            words[i] = low.words[i], words[i + 4] = high.words[i];
#pragma unroll
        for (int i = 0; i < 6; i++)
            words[i] = skew & 8 ? words[i + 2] : words[i];
#pragma unroll
        for (int i = 0; i < 5; i++)
            words[i] = skew & 4 ? words[i + 1] : words[i];
#pragma unroll
        for (int i = 0; i < 4; i++)
            result.words[i] = ((u64)words[i + 1] << 32 | words[i]) >> skew % 4 * 8;
        return result;
    }
};

/* A small group is bound by latency, so each thread starts several loads before it stores. */
template <class Read>
OXSHMEM_DEVICE void copy_vectors(Vector *dest, const Vector *source, u64 count, u32 rank, u32 size,
                                 Read read) {
    const Vector *end = source + count;
    dest += rank, source += rank;
#pragma unroll 1
    while (source + (Read::IN_FLIGHT - 1) * size < end) {
        Vector held[Read::IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < Read::IN_FLIGHT; i++, source += size)
            held[i] = read(source);
#pragma unroll
        for (int i = 0; i < Read::IN_FLIGHT; i++, dest += size)
            *dest = held[i];
    }
#pragma unroll 1
    for (; source < end; source += size, dest += size)
        *dest = read(source);
}

/* The share of thread `rank` of `size`. No byte outside either buffer is touched. */
template <int WIDTH = 4>
OXSHMEM_DEVICE void copy_wide(char *dest, const char *source, u64 len, u32 rank, u32 size) {
    u32 head = -(u32)(u64)dest % 16, skew = ((u32)(u64)source + head) % 16;
    if (head < skew)
        head += 16;
    u64 count = (len - head - (skew ? 16 - skew : 0)) / 16, tail = head + 16 * count;
    Vector *to = (Vector *)(dest + head);
    const Vector *from = (const Vector *)(source + head - skew);
    compiler_barrier();
    copy_as<char>(dest, source, head, rank, size);
    copy_as<char>(dest + tail, source + tail, len - tail, rank, size);
    if (skew)
        copy_vectors(to, from, count, rank, size, Skewed<WIDTH>{skew});
    else
        copy_vectors(to, from, count, rank, size, Aligned<WIDTH>{});
    compiler_barrier();
}

#ifdef __CUDACC_RDC__
/* Inlined, it would cost a kernel half its occupancy. Here it has registers for half the loads. */
OXSHMEM_DEVICE_COLD void copy_apart(char *dest, const char *source, u64 len, u32 rank, u32 size) {
    copy_wide<2>(dest, source, len, rank, size);
}

OXSHMEM_DEVICE void copy_in_group(char *dest, const char *source, u64 len, u32 rank, u32 size) {
    bool is_aligned = ((u64)dest | (u64)source | len) % 16 == 0;
    if (len <= (is_aligned ? 32 : 8) * size)
        copy_short(dest, source, len, rank, size);
    else
        copy_apart(dest, source, len, rank, size);
}
#else
OXSHMEM_DEVICE void copy_in_group(char *dest, const char *source, u64 len, u32 rank, u32 size) {
    copy_wide(dest, source, len, rank, size);
}
#endif

OXSHMEM_DEVICE void copy(Group group, char *dest, const char *source, u64 len) {
    u32 rank = group.rank(), size = group.size();
    if (len < WIDE)
        return copy_short(dest, source, len, rank, size);
    if (group.scope != BY_THREAD)
        return copy_in_group(dest, source, len, rank, size);

    /* Lanes whose buffers follow each other make one copy, whose accesses coalesce. */
    Lanes lanes = active_lanes();
    u32 place = count_of(lanes & lanes_below(lane()));
    u64 before = place * len;
    bool follows = !is_private(dest) && !is_private(source);
    follows &= agrees(lanes, len);
    follows &= agrees(lanes, (u64)dest - before);
    follows &= agrees(lanes, (u64)source - before);
    if (ballot(lanes, follows) == lanes) {
        rank = place, size = count_of(lanes);
        dest -= before, source -= before, len *= size;
    }
    sync_lanes(lanes);
    copy_wide(dest, source, len, rank, size);
    sync_lanes(lanes);
}

} // namespace oxshmem_gpu

#endif
