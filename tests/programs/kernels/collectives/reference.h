/* Random elements, and their arithmetic on the CPU. */
#ifndef REFERENCE_H
#define REFERENCE_H

#include <algorithm>
#include <cmath>
#include <string>

#include "../../support/test.h"
#include "cases.h"

struct Row {
    std::string type, operation;
    size_t size;
    Class family;

    bool is(const char *start) const { return operation.rfind(start, 0) == 0; }
    bool has(const char *part) const { return operation.find(part) != std::string::npos; }
    bool reduces() const { return has("_"); }
};

#define ROW(OP, arguments, NAME, T, CLASS) {#NAME, #OP, sizeof(T), CLASS},
#define ROWS_OF(NAME, T, CLASS, OPERATIONS) OPERATIONS(ROW, NAME, T, CLASS)
static const Row rows[] = {TYPES(ROWS_OF)};

/* An integer, extended by its sign, or else a number in two parts. */
struct Value {
    uint64_t bits;
    double re, im;
};

/* Rounds to even. It is zero, or in the type's normal range. */
static inline uint16_t to_short(double value, int fraction_bits) {
    int exponent, bias = (1 << (14 - fraction_bits)) - 1;
    double significand = std::nearbyint(std::ldexp(std::frexp(std::fabs(value), &exponent), fraction_bits + 1));
    int magnitude = ((exponent + bias - 2) << fraction_bits) + (int)significand;
    CHECK(value == 0 || (exponent + bias > 1 && exponent <= bias));
    return value == 0 ? 0 : magnitude | (value < 0) << 15;
}

class Arithmetic {
    const Row &row;
    /* The operator's first two letters tell it from the others. */
    const char first, second;

  public:
    Arithmetic(const Row &row) : row(row), first(row.operation[0]), second(row.operation[1]) {}

    /*
     * Floats are such that a float holds any sum, and any product of a few, exactly. Unless they
     * are `small`, a 16-bit type does not, so that rounding more than once shows.
     */
    Value random(uint64_t bits, bool is_small) const {
        int unused = 64 - 8 * std::min<int>(row.size, 8), range = is_small ? 8 : row.family == BRAIN ? 256 : 2048;
        static const double factors[] = {1, -1, 2, 0.5, -1, 1, -0.5, 1.5};
        if (row.family == SIGNED)
            return {uint64_t(int64_t(bits) >> unused), 0, 0};
        if (row.family == UNSIGNED)
            return {bits >> unused, 0, 0};
        if (first == 'p')
            return {0, factors[bits % (8 - is_small)], row.family == COMPLEX ? int(bits / 8 % 3) - 1. : 0};
        return {0, (int(bits % (2 * range - 1)) - range + 1) / 8., row.family == COMPLEX ? bits >> 56 : 0.};
    }

    Value combined(Value a, Value b) const {
        bool is_less = row.family == SIGNED ? int64_t(a.bits) < int64_t(b.bits)
                       : row.family == UNSIGNED ? a.bits < b.bits : a.re < b.re;
        switch (first) {
        case 's':
            return {a.bits + b.bits, a.re + b.re, a.im + b.im};
        case 'p':
            return {a.bits * b.bits, a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
        case 'm':
            return is_less == (second == 'a') ? b : a;
        default:
            return {first == 'a' ? a.bits & b.bits : first == 'o' ? a.bits | b.bits : a.bits ^ b.bits, 0, 0};
        }
    }

    void write(char *place, Value value) const {
        const float floats[] = {float(value.re), float(value.im)};
        const double doubles[] = {value.re, value.im};
        if (row.family == HALF || row.family == BRAIN)
            value.bits = to_short(value.re, row.family == HALF ? 10 : 7);
        bool has_floats = row.size == (row.family == COMPLEX ? 8 : 4);
        if (row.family == REAL || row.family == COMPLEX)
            memcpy(place, has_floats ? (const void *)floats : doubles, row.size);
        else
            memcpy(place, &value.bits, row.size);
    }

    /* The sign of a zero in a complex product depends on the order of the factors. */
    void drop_signs_of_zeros(char *start, size_t len) const {
        const size_t part = row.size / 2;
        const uint64_t negative_zero = 1ull << (8 * part - 1) % 64;
        for (size_t at = 0; row.family == COMPLEX && at < len; at += part)
            if (memcmp(start + at, &negative_zero, part) == 0)
                memset(start + at, 0, part);
    }
};

#endif
