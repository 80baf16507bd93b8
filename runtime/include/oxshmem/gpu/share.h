/*
 * One member's share of a long collective, between two barriers. It reads the members' sources and
 * writes their dests itself, and no other member touches those bytes, so a call may be in place.
 */
#ifndef OXSHMEM_GPU_SHARE_H
#define OXSHMEM_GPU_SHARE_H

#include "combine.h"

namespace oxshmem_gpu {

struct Call {
    char *dest;
    const char *source;
    /* What a member gives, or in an exchange or a reduce-scatter gives each other. */
    u64 len;
    /* Of this member's block, in a gather's dest or a reduce-scatter's source. */
    u64 offset;
    u32 root, step;
    Reduction how;

    OXSHMEM_DEVICE bool reduces() const { return step >= OXSHMEM_GPU_REDUCE; }
};

/* By rank, how far each one's buffers are from this one's. They are odd if they are not mapped. */
struct Members {
    const u64 *dests, *sources;
    u32 size, rank;
};

/* The threads that do a share. */
struct Workers {
    u32 rank, size;
};

/* The same call on this member's bytes alone. Those of a broadcast are still the root's to give. */
OXSHMEM_DEVICE Call share_of(Call call, Members members) {
    if (call.step == OXSHMEM_GPU_FCOLLECT || call.step == OXSHMEM_GPU_COLLECT) {
        call.dest += call.offset;
    } else if (call.step == OXSHMEM_GPU_REDUCE_SCATTER) {
        call.source += call.offset;
    } else if (call.step != OXSHMEM_GPU_ALLTOALL) {
        u64 share = ((call.len - 1) / members.size | 127) + 1;
        u64 start = least(call.len, share * members.rank);
        call.dest += start, call.source += start, call.len = least(share, call.len - start);
    }
    return call;
}

/* The library's grids call no function, and a program's kernels compile sooner if they do. */
#ifdef OXSHMEM_GPU_LIBRARY
OXSHMEM_DEVICE
#else
OXSHMEM_DEVICE_COLD
#endif
void copy_part(char *dest, const char *source, u64 len, Workers workers) {
    if (len < WIDE)
        copy_short(dest, source, len, workers.rank, workers.size);
    else
        copy_wide(as_global(dest), as_global(source), len, workers.rank, workers.size);
}

/* To every member that is mapped. It reads the source once, if that is aligned. */
OXSHMEM_DEVICE void spread(char *dest, const char *source, u64 len, Members members,
                           Workers workers) {
    u64 whole = ((u64)dest | (u64)source) % PIECE ? 0 : len / PIECE * PIECE;
    u64 stride = (u64)workers.size * PIECE;
    enum { IN_FLIGHT = 4 };
#pragma unroll 1
    for (u64 at = (u64)workers.rank * PIECE; at < whole; at += IN_FLIGHT * stride) {
        Vector held[IN_FLIGHT] = {};
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; i++)
            if (at + i * stride < whole)
                held[i] = *(const Vector *)as_global(source + at + i * stride);
#pragma unroll 1
        for (u32 member = 0; member < members.size; member++) {
            u64 distance = members.dests[member];
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; i++)
                if (distance % 2 == 0 && at + i * stride < whole)
                    *(Vector *)global_at((u64)dest + at + i * stride + distance) = held[i];
        }
    }
#pragma unroll 1
    for (u32 member = 0; member < members.size && whole < len; member++)
        if (members.dests[member] % 2 == 0)
            copy_part(moved(dest, whole + members.dests[member]), source + whole, len - whole,
                      workers);
}

/* With every member that is mapped. Whole warps take one each, if there are enough. */
OXSHMEM_DEVICE void exchange(Call call, Members members, Workers workers) {
    u32 each = workers.size / members.size / WARP * WARP, crews = each ? members.size : 1;
    each = each ? each : workers.size;
#pragma unroll 1
    for (u32 turn = workers.rank / each; turn < members.size; turn += crews) {
        /* Members start at different ones, so that no link has them all at once. */
        u32 member = (members.rank + turn) % members.size;
        u64 distance = members.dests[member];
        if (distance % 2 == 0)
            copy_part(moved(call.dest, members.rank * call.len + distance),
                      call.source + member * call.len, call.len, {workers.rank % each, each});
    }
}

/* A piece of each member's buffers. One that is not mapped has a column of `landing` for both. */
template <bool INLINES> struct MappedPieces {
    enum { BATCH = 4, IS_INLINE = INLINES };
    Members members;
    char *dest, *landing;
    const char *source;
    u32 len, column;

    OXSHMEM_DEVICE char *of(const char *own, const u64 *distances, u32 member) const {
        u64 distance = distances[member];
        return distance % 2 ? landing + (u64)member * column : moved(own, distance);
    }

    OXSHMEM_DEVICE void read(u32 first, u32 end, Vector *held) const {
#pragma unroll
        for (u32 i = 0; i < BATCH; i++)
            held[i] = first + i < end ? load_piece(of(source, members.sources, first + i), len)
                                      : Vector{};
    }

    OXSHMEM_DEVICE void write(u32 member, Vector piece) const {
        store_piece(of(dest, members.dests, member), piece, len);
    }
};

template <class Pieces> OXSHMEM_DEVICE void reduce_piece(Call call, Members members, Pieces pieces) {
    bool is_own = call.step == OXSHMEM_GPU_REDUCE_SCATTER;
    u32 first = is_own ? members.rank : 0;
    u32 end = is_own ? first + 1 : call.step == OXSHMEM_GPU_REDUCE ? members.size : 0;
    Vector result = fold(pieces, members.size, call.step, call.how);
#pragma unroll 1
    for (u32 member = first; member < end; member++)
        pieces.write(member, result);
}

OXSHMEM_DEVICE void move_share(Call call, Members members, Workers workers) {
    if (call.step == OXSHMEM_GPU_ALLTOALL)
        return exchange(call, members, workers);
    u64 distance = call.step == OXSHMEM_GPU_BROADCAST ? members.sources[call.root] : 0;
    spread(call.dest, moved(call.source, distance), call.len, members, workers);
}

/* `call` is from share_of. */
template <bool IS_INLINE>
OXSHMEM_DEVICE void work_on_share(Call call, Members members, Workers workers, char *landing, u32 column) {
    if (!call.reduces())
        return move_share(call, members, workers);
#pragma unroll 1
    for (u64 at = (u64)workers.rank * PIECE; at < call.len; at += (u64)workers.size * PIECE) {
        u32 len = least<u64>(PIECE, call.len - at);
        reduce_piece(call, members,
                     MappedPieces<IS_INLINE>{members, call.dest + at, moved(landing, at), call.source + at, len, column});
    }
}

OXSHMEM_DEVICE_COLD void do_share(Call call, Members members, Workers workers,
                                  char *landing = nullptr, u32 column = 0) {
    work_on_share<false>(call, members, workers, landing, column);
}

} // namespace oxshmem_gpu

#endif
