/* Puts and gets of blocks that lie a stride apart. */
#ifndef OXSHMEM_GPU_STRIDED_H
#define OXSHMEM_GPU_STRIDED_H

#include "rma.h"

namespace oxshmem_gpu {

/* So many blocks of `len` bytes. Strides are in bytes too. */
struct Shape {
    u64 len, count;
    long long dest_stride, source_stride;
};

/* As for a count, a stride that overflows is left to fail the test of its range. */
OXSHMEM_DEVICE long long stride_in(long long elements, u64 size) {
    const long long most = (~0ull >> 1) / size;
    return elements > most || elements < -most ? ~0ull >> 1 : elements * (long long)size;
}

OXSHMEM_DEVICE Shape shape_of(u64 size, u64 block, u64 count, long long dest, long long source) {
    return {bytes_in(block, size), count, stride_in(dest, size), stride_in(source, size)};
}

/* Checks that the blocks from `first` on are all symmetric, and gives its offset. */
OXSHMEM_DEVICE u64 offset_of_blocks(Ctx ctx, const char *first, u64 len, u64 count,
                                    long long stride) {
    u64 apart = stride < 0 ? -stride : stride, reach = apart ? bytes_in(count - 1, apart) : 0;
    offset_of(ctx, stride < 0 && reach < ctx._size ? first - reach : first,
              len > ~reach ? ~0ull : reach + len);
    return (u64)first - ctx._base;
}

template <class W>
OXSHMEM_DEVICE void copy_blocks_as(char *dest, const char *source, Shape shape, u32 rank, u32 size) {
    enum { IN_FLIGHT = 4 };
    /* A thread keeps to one column of its blocks for as long as it can, which saves dividing. */
    u32 columns = least<u64>(shape.len / sizeof(W), size), rows = size / columns;
    if (rank >= columns * rows)
        return;
#pragma unroll 1
    for (u64 at = rank % columns * sizeof(W); at < shape.len; at += columns * sizeof(W)) {
#pragma unroll 1
        for (u64 row = rank / columns; row < shape.count; row += IN_FLIGHT * rows) {
            W held[IN_FLIGHT] = {};
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; i++)
                if (row + i * rows < shape.count)
                    held[i] = *(const W *)(source + (long long)(row + i * rows) * shape.source_stride + at);
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; i++)
                if (row + i * rows < shape.count)
                    *(W *)(dest + (long long)(row + i * rows) * shape.dest_stride + at) = held[i];
        }
    }
}

/* The share of thread `rank` of `size`. */
OXSHMEM_DEVICE_COLD void copy_blocks(char *dest, const char *source, Shape shape, u32 rank,
                                     u32 size) {
    u32 bits = (u64)dest | (u64)source | shape.len | shape.dest_stride | shape.source_stride;
    if (bits % 8 == 0)
        copy_blocks_as<u64>(dest, source, shape, rank, size);
    else if (bits % 4 == 0)
        copy_blocks_as<u32>(dest, source, shape, rank, size);
    else if (bits % 2 == 0)
        copy_blocks_as<unsigned short>(dest, source, shape, rank, size);
    else
        copy_blocks_as<char>(dest, source, shape, rank, size);
}

/* `op` is PUT or GET. The group has synchronized, and does so again afterwards. */
OXSHMEM_DEVICE_COLD void move_blocks(Ctx ctx, Group group, Op op, char *dest, const char *source,
                                     Shape shape, int pe, Return when) {
    Peer peer = peer_of(ctx, pe);
    if (shape.len == 0 || shape.count == 0)
        return;
    char *local = op == PUT ? (char *)source : dest;
    long long there = op == PUT ? shape.dest_stride : shape.source_stride;
    long long here = op == PUT ? shape.source_stride : shape.dest_stride;
    u64 offset = offset_of_blocks(ctx, op == PUT ? dest : source, shape.len, shape.count, there);
    if (peer.is_mapped()) {
        copy_blocks(op == PUT ? peer.at(offset) : local, op == PUT ? local : peer.at(offset), shape,
                    group.rank(), group.size());
    } else if (is_global(local)) {
        const u64 most = 1u << 31;
        for (u64 row = 0; row < shape.count && group.rank() == 0; row += most)
            submit(queue_of(ctx), pe, op, offset + row * there, local + (long long)row * here,
                   shape.len, when, FETCH, there, here, least(most, shape.count - row));
    } else {
        for (u64 row = group.rank(); row < shape.count; row += group.size())
            submit(queue_of(ctx), pe, carried(op), offset + row * there,
                   local + (long long)row * here, shape.len);
    }
}

OXSHMEM_DEVICE void transfer_strided(Ctx ctx, Group group, Op op, void *dest, const void *source,
                                     Shape shape, int pe) {
    group.sync();
    compiler_barrier();
    move_blocks(in_memory(checked(ctx)), group, op, (char *)dest,
                (const char *)source, shape, pe, WHEN_COMPLETE);
    compiler_barrier();
    group.sync();
}

} // namespace oxshmem_gpu

#endif
