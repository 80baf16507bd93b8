/* The calls that are tried. The lists are the documentation's, and not the headers' own tables. */
#ifndef CASES_H
#define CASES_H

#include <shmemg.h>

struct Short {
    uint16_t bits;
};
template <class T> struct Parts {
    T re, im;
};

enum Class { SIGNED, UNSIGNED, REAL, HALF, BRAIN, COMPLEX };

/* X(name, type, class, its operations) */
#define TYPES(X)                                                                                   \
    X(char, char, ((char)-1 < 1 ? SIGNED : UNSIGNED), USUAL)                                       \
    X(schar, signed char, SIGNED, USUAL) X(short, short, SIGNED, USUAL) X(int, int, SIGNED, USUAL) \
    X(long, long, SIGNED, USUAL) X(longlong, long long, SIGNED, USUAL)                             \
    X(ptrdiff, ptrdiff_t, SIGNED, USUAL) X(size, size_t, UNSIGNED, ALL)                            \
    X(uchar, unsigned char, UNSIGNED, ALL) X(ushort, unsigned short, UNSIGNED, ALL)                \
    X(uint, unsigned, UNSIGNED, ALL) X(ulong, unsigned long, UNSIGNED, ALL)                        \
    X(ulonglong, unsigned long long, UNSIGNED, ALL)                                                \
    X(int8, int8_t, SIGNED, ALL) X(int16, int16_t, SIGNED, ALL)                                    \
    X(int32, int32_t, SIGNED, ALL) X(int64, int64_t, SIGNED, ALL)                                  \
    X(uint8, uint8_t, UNSIGNED, ALL) X(uint16, uint16_t, UNSIGNED, ALL)                            \
    X(uint32, uint32_t, UNSIGNED, ALL) X(uint64, uint64_t, UNSIGNED, ALL)                          \
    X(float, float, REAL, USUAL) X(double, double, REAL, USUAL)                                    \
    X(half, Short, HALF, USUAL) X(bfloat16, Short, BRAIN, USUAL)                                   \
    X(complexf, Parts<float>, COMPLEX, ARITHMETIC) X(complexd, Parts<double>, COMPLEX, ARITHMETIC)

/* X(operation, its arguments after the buffers, ...) */
#define COUNT (it.count)
#define REDUCTION(X, OP, ...) X(OP##_reduce, COUNT, __VA_ARGS__) X(OP##_reduce_scatter, COUNT, __VA_ARGS__)
#define ARITHMETIC(X, ...)                                           \
    REDUCTION(X, sum, __VA_ARGS__) REDUCTION(X, prod, __VA_ARGS__)   \
    X(sum_inscan, COUNT, __VA_ARGS__) X(sum_exscan, COUNT, __VA_ARGS__)
#define MOVING(X, ...)                                                       \
    X(broadcast, (it.count, it.root), __VA_ARGS__)                           \
    X(fcollect, COUNT, __VA_ARGS__) X(collect, COUNT, __VA_ARGS__)           \
    X(alltoall, COUNT, __VA_ARGS__)                                          \
    X(alltoalls, (it.dest_stride, it.source_stride, it.count), __VA_ARGS__)
#define USUAL(X, ...)                                 \
    MOVING(X, __VA_ARGS__) ARITHMETIC(X, __VA_ARGS__) \
    REDUCTION(X, max, __VA_ARGS__) REDUCTION(X, min, __VA_ARGS__)
#define ALL(X, ...)                                      \
    USUAL(X, __VA_ARGS__) REDUCTION(X, and, __VA_ARGS__) \
    REDUCTION(X, or, __VA_ARGS__) REDUCTION(X, xor, __VA_ARGS__)

#define SPREAD(...) __VA_ARGS__

/* A row is a type's operation, and has a name such as int_sum_reduce. */
#define ROW_NUMBER(OP, arguments, NAME) ROW_##NAME##_##OP,
#define ROW_NUMBERS(NAME, T, CLASS, OPERATIONS) OPERATIONS(ROW_NUMBER, NAME)
enum { TYPES(ROW_NUMBERS) ROWS };

/* One member's arguments. */
struct Case {
    int row, root;
    shmem_team_t team;
    char *dest, *source;
    size_t count;
    ptrdiff_t dest_stride, source_stride;
};

/* Calls that follow each other with nothing between them. */
struct Batch {
    enum { MOST = 8 };
    Case cases[MOST];
    int count;
};

enum Form { HOST, STREAM, GRAPH, THREAD, WARP, BLOCK, FORMS };

/* Starts one kernel that makes them all. */
void start_in_a_kernel(Form form, shmemg_ctx_t ctx, const Batch &batch);

#endif
