/*
 * The arithmetic of reductions, on pieces of 16 bytes. The type and the operator are looked at for
 * each piece: memory is slower than that, and one loop for all of them is quick to compile.
 */
#ifndef OXSHMEM_GPU_COMBINE_H
#define OXSHMEM_GPU_COMBINE_H

#include "peers.h"
#include "task.h"

namespace oxshmem_gpu {

enum { PIECE = sizeof(Vector) };

template <class W> OXSHMEM_DEVICE Vector load_units(const char *source, u32 len) {
    Vector piece = {};
#pragma unroll
    for (u32 at = 0; at < PIECE; at += sizeof(W))
        if (at < len)
            piece.words[at / 4] |= (u32)*(const W *)(source + at) << at % 4 * 8;
    return piece;
}

template <class W> OXSHMEM_DEVICE void store_units(char *dest, Vector piece, u32 len) {
#pragma unroll
    for (u32 at = 0; at < PIECE; at += sizeof(W))
        if (at < len)
            *(W *)(dest + at) = piece.words[at / 4] >> at % 4 * 8;
}

OXSHMEM_DEVICE_COLD Vector load_ragged(const char *source, u32 len) {
    return ((u64)source | len) % 4 == 0 ? load_units<u32>(source, len)
                                        : load_units<unsigned char>(source, len);
}

OXSHMEM_DEVICE_COLD void store_ragged(char *dest, Vector piece, u32 len) {
    if (((u64)dest | len) % 4 == 0)
        store_units<u32>(dest, piece, len);
    else
        store_units<unsigned char>(dest, piece, len);
}

/* From 1 to 16 bytes of global memory, at any alignment. */
OXSHMEM_DEVICE Vector load_piece(const char *source, u32 len) {
    return ((u64)source | len) % PIECE ? load_ragged(source, len)
                                       : *(const Vector *)as_global(source);
}

OXSHMEM_DEVICE void store_piece(char *dest, Vector piece, u32 len) {
    if (((u64)dest | len) % PIECE)
        store_ragged(dest, piece, len);
    else
        *(Vector *)as_global(dest) = piece;
}

/* An oxshmem_gpu_element and an oxshmem_gpu_operator. */
struct Reduction {
    u32 element, op;

    OXSHMEM_DEVICE bool is_half() const {
        return element == OXSHMEM_GPU_HALF || element == OXSHMEM_GPU_BFLOAT16;
    }
};

/* What pieces add up to. Halves are floats here, so that they are rounded once. */
struct Partial {
    Vector low, high;
};

OXSHMEM_DEVICE u32 to_bfloat16(u32 bits) {
    bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return is_nan ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

OXSHMEM_DEVICE Partial widened(Vector piece, Reduction how) {
    Partial wide = {piece, {}};
    if (how.is_half()) {
        bool is_brain = how.element == OXSHMEM_GPU_BFLOAT16;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            u32 word = piece.words[i];
            wide.low.words[i] = is_brain ? word << 16 : same_bits<u32>(from_half(word));
            wide.high.words[i] = is_brain ? word >> 16 << 16 : same_bits<u32>(from_half(word >> 16));
        }
    }
    return wide;
}

OXSHMEM_DEVICE Vector narrowed(Partial wide, Reduction how) {
    if (how.element == OXSHMEM_GPU_BFLOAT16) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            wide.low.words[i] = to_bfloat16(wide.low.words[i]) | to_bfloat16(wide.high.words[i]) << 16;
    } else if (how.element == OXSHMEM_GPU_HALF) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            wide.low.words[i] = to_half(same_bits<float>(wide.low.words[i])) |
                                (u32)to_half(same_bits<float>(wide.high.words[i])) << 16;
    }
    return wide.low;
}

template <class T> struct Complex {
    T re, im;
    OXSHMEM_DEVICE Complex operator*(Complex it) const {
        return {re * it.re - im * it.im, re * it.im + im * it.re};
    }
};

template <class T> struct Elements {
    T each[PIECE / sizeof(T)];
};

/* `a` and `b` are elements of type T in RESULT. */
#define OXSHMEM_GPU_EACH(T, left, right, RESULT)                                           \
    {                                                                                      \
        Elements<T> all = same_bits<Elements<T>>(left), others = same_bits<Elements<T>>(right); \
        _Pragma("unroll") for (u32 i = 0; i < PIECE / sizeof(T); i++) {                    \
            T a = all.each[i], b = others.each[i];                                         \
            all.each[i] = RESULT;                                                          \
        }                                                                                  \
        left = same_bits<Vector>(all);                                                     \
    }

/* Of unsigned integers, which wrap around, and floats. */
template <class T> OXSHMEM_DEVICE Vector calculated(Vector left, Vector right, u32 op) {
    if (op == OXSHMEM_GPU_SUM)
        OXSHMEM_GPU_EACH(T, left, right, a + b)
    else
        OXSHMEM_GPU_EACH(T, left, right, 1u * a * b)
    return left;
}

template <class T> OXSHMEM_DEVICE Vector chosen(Vector left, Vector right, u32 op) {
    if (op == OXSHMEM_GPU_MAX)
        OXSHMEM_GPU_EACH(T, left, right, a > b ? a : b)
    else
        OXSHMEM_GPU_EACH(T, left, right, a < b ? a : b)
    return left;
}

template <class T, class Signed> OXSHMEM_DEVICE Vector reduced(Vector left, Vector right, Reduction how) {
    if (how.op >= OXSHMEM_GPU_SUM)
        return calculated<T>(left, right, how.op);
    return how.element < OXSHMEM_GPU_UNSIGNED ? chosen<Signed>(left, right, how.op)
                                              : chosen<T>(left, right, how.op);
}

template <class T> OXSHMEM_DEVICE Vector reduced(Vector left, Vector right, u32 op) {
    return op >= OXSHMEM_GPU_SUM ? calculated<T>(left, right, op) : chosen<T>(left, right, op);
}

/* All but floats and halves. */
OXSHMEM_DEVICE Vector combined(Vector left, Vector right, Reduction how) {
    if (how.op <= OXSHMEM_GPU_XOR) {
        OXSHMEM_GPU_EACH(u32, left, right,
                         how.op == OXSHMEM_GPU_AND ? a & b : how.op == OXSHMEM_GPU_OR ? a | b : a ^ b)
    } else if (how.element < OXSHMEM_GPU_HALF) {
        u32 width = (how.element - OXSHMEM_GPU_SIGNED) % 4;
        left = width == 0   ? reduced<unsigned char, signed char>(left, right, how)
               : width == 1 ? reduced<unsigned short, short>(left, right, how)
               : width == 2 ? reduced<u32, int>(left, right, how)
                            : reduced<u64, long long>(left, right, how);
    } else if (how.element == OXSHMEM_GPU_COMPLEXF && how.op == OXSHMEM_GPU_SUM) {
        OXSHMEM_GPU_EACH(float, left, right, a + b)
    } else if (how.element == OXSHMEM_GPU_COMPLEXF) {
        OXSHMEM_GPU_EACH(Complex<float>, left, right, a * b)
    } else if (how.element == OXSHMEM_GPU_COMPLEXD && how.op == OXSHMEM_GPU_PROD) {
        OXSHMEM_GPU_EACH(Complex<double>, left, right, a * b)
    } else {
        left = reduced<double>(left, right, how.op);
    }
    return left;
}

OXSHMEM_DEVICE_COLD Vector combined_apart(Vector left, Vector right, Reduction how) {
    return combined(left, right, how);
}

template <bool IS_INLINE> OXSHMEM_DEVICE Partial combined(Partial sum, Partial next, Reduction how) {
    if (how.is_half())
        sum.high = reduced<float>(sum.high, next.high, how.op);
    if (how.is_half() || how.element == OXSHMEM_GPU_FLOAT)
        sum.low = reduced<float>(sum.low, next.low, how.op);
    else
        sum.low = IS_INLINE ? combined(sum.low, next.low, how) : combined_apart(sum.low, next.low, how);
    return sum;
}

/*
 * Combines one piece from each member, in the order of their ranks, so that all get the same bits.
 * `pieces` reads BATCH of them at once, and is given what a scan leaves for each member. Arithmetic
 * that IS_INLINE runs sooner, and compiles later.
 */
template <class Pieces>
OXSHMEM_DEVICE Vector fold(Pieces pieces, u32 members, u32 step, Reduction how) {
    Partial sum = {};
#pragma unroll 1
    for (u32 member = 0; member < members;) {
        Vector held[Pieces::BATCH];
        pieces.read(member, members, held);
#pragma unroll 1
        for (u32 end = least<u32>(members, member + Pieces::BATCH); member < end; member++) {
            Partial before = sum, next = widened(held[0], how);
            sum = member ? combined<Pieces::IS_INLINE>(sum, next, how) : next;
            if (step >= OXSHMEM_GPU_INSCAN)
                pieces.write(member, narrowed(step == OXSHMEM_GPU_INSCAN ? sum : before, how));
            /* An index that is not constant would move them out of registers. */
#pragma unroll
            for (int i = 1; i < Pieces::BATCH; i++)
                held[i - 1] = held[i];
        }
    }
    return narrowed(sum, how);
}

} // namespace oxshmem_gpu

#endif
