/* Every atomic, with negative values, and guards around its target and its result. Also C++. */
#include "support/typed.h"

enum { GUARD = 85 };

/* Puts a 32-bit word in the lower, then the upper half of a 64-bit one. */
static int offset;

/* Only the PE on the left touches a PE's word, and `now` is what it must hold. */
#define BEGIN(T)                                                             \
    T *word = (T *)arena + offset, results[] = {GUARD, GUARD, GUARD, GUARD}; \
    T *result = results + offset, now = (T)-3;                               \
    word[-1] = word[1] = GUARD;                                              \
    *word = now;                                                             \
    settle();

#define END                                                       \
    settle();                                                     \
    CHECK(word[-1] == GUARD && *word == now && word[1] == GUARD); \
    CHECK(result[-1] == GUARD && result[1] == GUARD);

#define UPDATES(call, next) call; fence(); now = next;
#define RETURNS(call, next) CHECK(call == now); now = next;
#define STORES(call, next) call; quiet(); CHECK(*result == now); now = next;

#define OPERATOR(N, T, OP, operator, a, b, c)                                     \
    UPDATES(CALL(N, _atomic##OP, word, (T)(a), right), now operator (T)(a))       \
    RETURNS(CALL(N, _atomic_fetch##OP, word, (T)(b), right), now operator (T)(b)) \
    STORES(CALL(N, _atomic_fetch##OP##_nbi, result, word, (T)(c), right), now operator (T)(c))

#define STANDARD(N, T)                                                                       \
    static void standard##N(void) {                                                          \
        BEGIN(T)                                                                             \
        UPDATES(CALL(N, _atomic_inc, word, right), now + 1)                                  \
        RETURNS(CALL(N, _atomic_fetch_inc, word, right), now + 1)                            \
        STORES(CALL(N, _atomic_fetch_inc_nbi, result, word, right), now + 1)                 \
        OPERATOR(N, T, _add, +, -70000, 70005, -9)                                           \
        T other = NOISE(T, 1, 0), top = (T)((uint64_t)1 << (8 * sizeof(T) - 1));             \
        RETURNS(CALL(N, _atomic_compare_swap, word, (T)(now ^ top), other, right), now)      \
        RETURNS(CALL(N, _atomic_compare_swap, word, now, other, right), other)               \
        STORES(CALL(N, _atomic_compare_swap_nbi, result, word, (T)(now ^ 1), 1, right), now) \
        STORES(CALL(N, _atomic_compare_swap_nbi, result, word, now, (T)-8, right), (T)-8)    \
        END                                                                                  \
    }

#define EXTENDED(N, T)                                                                         \
    static void extended##N(void) {                                                            \
        BEGIN(T)                                                                               \
        RETURNS(CALL(N, _atomic_fetch, (const T *)word, right), now)                           \
        UPDATES(CALL(N, _atomic_set, word, NOISE(T, 2, 0), right), NOISE(T, 2, 0))             \
        STORES(CALL(N, _atomic_fetch_nbi, result, (const T *)word, right), now)                \
        RETURNS(CALL(N, _atomic_swap, word, (T)-5, right), (T)-5)                              \
        STORES(CALL(N, _atomic_swap_nbi, result, word, NOISE(T, 3, 0), right), NOISE(T, 3, 0)) \
        END                                                                                    \
    }

#define BITWISE(N, T)                                                  \
    static void bitwise##N(void) {                                     \
        BEGIN(T)                                                       \
        OPERATOR(N, T, _and, &, noise(4, 0), noise(4, 1), noise(4, 2)) \
        OPERATOR(N, T, _xor, ^, noise(5, 0), noise(5, 1), noise(5, 2)) \
        OPERATOR(N, T, _or, |, noise(6, 0), noise(6, 1), noise(6, 2))  \
        END                                                            \
    }

#define OLD_STANDARD(N, T)                                          \
    static void old_standard##N(void) {                             \
        BEGIN(T)                                                    \
        UPDATES(TYPED(N, _inc)(word, right), now + 1)               \
        RETURNS(TYPED(N, _finc)(word, right), now + 1)              \
        UPDATES(TYPED(N, _add)(word, (T)-40, right), now - 40)      \
        RETURNS(TYPED(N, _fadd)(word, 50, right), now + 50)         \
        RETURNS(TYPED(N, _cswap)(word, now + 1, (T)-7, right), now) \
        RETURNS(TYPED(N, _cswap)(word, now, (T)-7, right), (T)-7)   \
        END                                                         \
    }

#define OLD_EXTENDED(N, T)                                                    \
    static void old_extended##N(void) {                                       \
        BEGIN(T)                                                              \
        UPDATES(TYPED(N, _set)(word, (T)-6, right), (T)-6)                    \
        RETURNS(TYPED(N, _fetch)(word, right), now)                           \
        RETURNS(TYPED(N, _swap)(word, NOISE(T, 7, 0), right), NOISE(T, 7, 0)) \
        END                                                                   \
    }

AMO_TYPES(STANDARD)
AMO_TYPES(EXTENDED)
FLOAT_TYPES(EXTENDED)
BITWISE_TYPES(BITWISE)
SIGNED_TYPES(BITWISE)
AMO_TYPES(OLD_STANDARD)
AMO_TYPES(OLD_EXTENDED)
FLOAT_TYPES(OLD_EXTENDED)

#define RUN_STANDARD(N, T) standard##N();
#define RUN_EXTENDED(N, T) extended##N();
#define RUN_BITWISE(N, T) bitwise##N();
#define RUN_OLD_STANDARD(N, T) old_standard##N();
#define RUN_OLD_EXTENDED(N, T) old_extended##N();

static void current_names(void) {
    AMO_TYPES(RUN_STANDARD)
    AMO_TYPES(RUN_EXTENDED)
    FLOAT_TYPES(RUN_EXTENDED)
    BITWISE_TYPES(RUN_BITWISE)
    SIGNED_TYPES(RUN_BITWISE)
}

static void deprecated_names(void) {
    AMO_TYPES(RUN_OLD_STANDARD)
    AMO_TYPES(RUN_OLD_EXTENDED)
    FLOAT_TYPES(RUN_OLD_EXTENDED)
}

int main(void) {
    start();
    for (offset = 1; offset <= 2; offset++) {
        on_every_context(current_names);
        in_heap_and_static(deprecated_names);
    }
    return finish();
}
