/*
 * The standard's type tables. Each expands X(A, _TYPENAME, TYPE) once for each of its types. The
 * library's C and Fortran routines are made from the same ones.
 *
 * A *_GENERIC table leaves out the typedefs of types that it already has, because a generic
 * selection or a set of overloads may name a type only once.
 */
#ifndef OXSHMEM_TYPES_H
#define OXSHMEM_TYPES_H

/* NVRTC has neither these headers nor complex types. */
#ifndef __CUDACC_RTC__
#include <stddef.h>
#include <stdint.h>
#endif

#include "declare.h"

/* C++ has _Complex only as an extension. */
#ifndef __CUDACC_RTC__
OXSHMEM_EXTENSION typedef float _Complex oxshmem_complexf_t;
OXSHMEM_EXTENSION typedef double _Complex oxshmem_complexd_t;
#endif

#define OXSHMEM_SIGNED(X, A) X(A, _int, int) X(A, _long, long) X(A, _longlong, long long)
#define OXSHMEM_UNSIGNED(X, A) \
    X(A, _uint, unsigned int) X(A, _ulong, unsigned long) X(A, _ulonglong, unsigned long long)
#define OXSHMEM_SHORTS(X, A) X(A, _short, short) X(A, _ushort, unsigned short)
#define OXSHMEM_CHARS(X, A) X(A, _char, char) X(A, _schar, signed char) X(A, _uchar, unsigned char)
#define OXSHMEM_FLOATS(X, A) X(A, _float, float) X(A, _double, double)
#define OXSHMEM_REALS(X, A) OXSHMEM_FLOATS(X, A) X(A, _longdouble, long double)
#define OXSHMEM_COMPLEX(X, A) X(A, _complexf, oxshmem_complexf_t) X(A, _complexd, oxshmem_complexd_t)
#define OXSHMEM_INT8_16(X, A) X(A, _int8, int8_t) X(A, _int16, int16_t)
#define OXSHMEM_UINT8_16(X, A) X(A, _uint8, uint8_t) X(A, _uint16, uint16_t)
#define OXSHMEM_INT32_64(X, A) X(A, _int32, int32_t) X(A, _int64, int64_t)
#define OXSHMEM_UINT32_64(X, A) X(A, _uint32, uint32_t) X(A, _uint64, uint64_t)
#define OXSHMEM_WORD_TYPEDEFS(X, A) \
    OXSHMEM_INT32_64(X, A) OXSHMEM_UINT32_64(X, A) X(A, _size, size_t) X(A, _ptrdiff, ptrdiff_t)

/* Standard, extended and bitwise AMO types. */
#define OXSHMEM_AMO_GENERIC(X, A) OXSHMEM_SIGNED(X, A) OXSHMEM_UNSIGNED(X, A)
#define OXSHMEM_AMO_TYPES(X, A) OXSHMEM_AMO_GENERIC(X, A) OXSHMEM_WORD_TYPEDEFS(X, A)
#define OXSHMEM_EXTENDED_GENERIC(X, A) OXSHMEM_AMO_GENERIC(X, A) OXSHMEM_FLOATS(X, A)
#define OXSHMEM_EXTENDED_TYPES(X, A) OXSHMEM_AMO_TYPES(X, A) OXSHMEM_FLOATS(X, A)
#define OXSHMEM_BITWISE_TYPES(X, A) OXSHMEM_UNSIGNED(X, A) OXSHMEM_INT32_64(X, A) OXSHMEM_UINT32_64(X, A)
/* Other libraries have the signed types too, and programs call them. */
#define OXSHMEM_HOST_BITWISE_TYPES(X, A) OXSHMEM_BITWISE_TYPES(X, A) OXSHMEM_SIGNED(X, A)
#define OXSHMEM_BITWISE_GENERIC(X, A) OXSHMEM_UNSIGNED(X, A) OXSHMEM_INT32_64(X, A) X(A, _longlong, long long)

/* Point-to-point synchronisation types. */
#define OXSHMEM_P2P_GENERIC(X, A) OXSHMEM_AMO_GENERIC(X, A) OXSHMEM_SHORTS(X, A)
#define OXSHMEM_P2P_TYPES(X, A) OXSHMEM_AMO_TYPES(X, A) OXSHMEM_SHORTS(X, A)

/* Standard RMA types, which are also those of the max and min reductions. */
#define OXSHMEM_RMA_GENERIC(X, A) OXSHMEM_P2P_GENERIC(X, A) OXSHMEM_CHARS(X, A) OXSHMEM_REALS(X, A)
#define OXSHMEM_RMA_TYPES(X, A) \
    OXSHMEM_RMA_GENERIC(X, A) OXSHMEM_WORD_TYPEDEFS(X, A) OXSHMEM_INT8_16(X, A) OXSHMEM_UINT8_16(X, A)

/* Types of the sum and product reductions and of scans. */
#define OXSHMEM_SUM_GENERIC(X, A) OXSHMEM_RMA_GENERIC(X, A) OXSHMEM_COMPLEX(X, A)
#define OXSHMEM_SUM_TYPES(X, A) OXSHMEM_RMA_TYPES(X, A) OXSHMEM_COMPLEX(X, A)

/* Types of the and, or and xor reductions. */
#define OXSHMEM_NARROW_LOGICAL(X, A) \
    OXSHMEM_INT8_16(X, A) X(A, _uchar, unsigned char) X(A, _ushort, unsigned short)
#define OXSHMEM_LOGICAL_GENERIC(X, A) OXSHMEM_BITWISE_GENERIC(X, A) OXSHMEM_NARROW_LOGICAL(X, A)
#define OXSHMEM_LOGICAL_TYPES(X, A) \
    OXSHMEM_BITWISE_TYPES(X, A) OXSHMEM_NARROW_LOGICAL(X, A) OXSHMEM_UINT8_16(X, A) X(A, _size, size_t)
#define OXSHMEM_HOST_LOGICAL_TYPES(X, A) OXSHMEM_LOGICAL_TYPES(X, A) OXSHMEM_OLD_LOGICAL_TYPES(X, A)

/* Types of the deprecated active-set reductions. */
#define OXSHMEM_OLD_LOGICAL_TYPES(X, A) OXSHMEM_SIGNED(X, A) X(A, _short, short)
#define OXSHMEM_OLD_ORDERED_TYPES(X, A) OXSHMEM_OLD_LOGICAL_TYPES(X, A) OXSHMEM_REALS(X, A)
#define OXSHMEM_OLD_SUM_TYPES(X, A) OXSHMEM_OLD_ORDERED_TYPES(X, A) OXSHMEM_COMPLEX(X, A)

/* Fortran's names for them, with its default kinds. */
#define OXSHMEM_FORTRAN_INTEGERS(X, A) X(A, _int4, int32_t) X(A, _int8, int64_t)
#define OXSHMEM_FORTRAN_AMO_TYPES(X, A) OXSHMEM_FORTRAN_INTEGERS(X, A) X(A, _real4, float) X(A, _real8, double)
#define OXSHMEM_FORTRAN_COMPLEX(X, A) X(A, _comp4, oxshmem_complexf_t) X(A, _comp8, oxshmem_complexd_t)
#define OXSHMEM_FORTRAN_RMA_TYPES(X, A)                                            \
    X(A, _character, char) X(A, _logical, int) X(A, _integer, int) X(A, _real, float) \
    X(A, _double, double) X(A, _complex, oxshmem_complexf_t)

#endif
