/* Wait and test, in every type and form: on values already there, and on ones to come. Also C++. */
#include "support/typed.h"

/* There is no atomic on a short, so for those a put has to do. */
#define WAKE(N, T, word, value)                                                             \
    if (sizeof(T) == 8) shmem_int64_atomic_set((int64_t *)(word), value, right);            \
    if (sizeof(T) == 4) shmem_int32_atomic_set((int32_t *)(word), (int32_t)(value), right); \
    if (sizeof(T) == 2) TYPED(N, _p)(word, value, right)

#define HOLDS(N, word, cmp, value, truth)                \
    CHECK(TYPED(N, _test)(word, cmp, value) == (truth)); \
    if (truth) TYPED(N, _wait_until)(word, cmp, value);

#define ONE(N, T)                                                                \
    static void one##N(void) {                                                   \
        T *word = (T *)arena + 1;                                                \
        const T values[] = {(T)-2, 0, 1, (T)((T)1 << (8 * sizeof(T) - 2))};      \
        word[-1] = word[1] = 77;                                                 \
        for (size_t i = 0; i < 16; i++) {                                        \
            T value = values[i % 4];                                             \
            *word = values[i / 4];                                               \
            HOLDS(N, word, SHMEM_CMP_EQ, value, *word == value)                  \
            HOLDS(N, word, SHMEM_CMP_NE, value, *word != value)                  \
            HOLDS(N, word, SHMEM_CMP_GT, value, *word > value)                   \
            HOLDS(N, word, SHMEM_CMP_GE, value, *word >= value)                  \
            HOLDS(N, word, SHMEM_CMP_LT, value, *word < value)                   \
            HOLDS(N, word, SHMEM_CMP_LE, value, *word <= value)                  \
        }                                                                        \
        for (T form = 1; form <= 3; form++) {                                    \
            *word = 0;                                                           \
            settle();                                                            \
            WAKE(N, T, word, form);                                              \
            if (form == 1) TYPED(N, _wait_until)(word, SHMEM_CMP_EQ, form);      \
            if (form == 2) while (!TYPED(N, _test)(word, SHMEM_CMP_GE, form)) {} \
            if (form == 3) shmem##N##_wait(word, 0);                             \
            CHECK(*word == form);                                                \
            settle();                                                            \
        }                                                                        \
    }
WAIT_TYPES(ONE)

enum { COUNT = 4 };
static const int only_even[COUNT] = {0, 1, 0, -1}, only_odd[COUNT] = {1, 0, 2, 0};
static const int only_second[COUNT] = {1, 0, 1, 1}, none[COUNT] = {1, 1, 1, 1};
static size_t found[COUNT];

static unsigned as_bits(size_t count) {
    unsigned bits = 0;
    for (size_t i = 0; i < count; i++) bits += 1u << found[i];
    return bits;
}

/* `wanted` is a value, or an array of them, that only the odd words equal at first. */
#define FORMS(N, T, V, wanted, element)                                                              \
    for (int i = 0; i < COUNT; i++) words[i] = i % 2 ? element : 0;                                  \
    CHECK(!TYPED(N, _test_all##V)(words, COUNT, NULL, SHMEM_CMP_EQ, wanted));                        \
    CHECK(TYPED(N, _test_all##V)(words, COUNT, only_odd, SHMEM_CMP_EQ, wanted) == 1);                \
    CHECK(TYPED(N, _test_all##V)(words, COUNT, none, SHMEM_CMP_EQ, wanted) == 1);                    \
    CHECK(TYPED(N, _test_all##V)(words, 0, NULL, SHMEM_CMP_EQ, wanted) == 1);                        \
    CHECK(TYPED(N, _test_any##V)(words, COUNT, only_second, SHMEM_CMP_EQ, wanted) == 1);             \
    CHECK(TYPED(N, _test_any##V)(words, COUNT, only_even, SHMEM_CMP_EQ, wanted) == SIZE_MAX);        \
    CHECK(as_bits(TYPED(N, _test_some##V)(words, COUNT, found, NULL, SHMEM_CMP_EQ, wanted)) == 10);  \
    CHECK(!TYPED(N, _test_some##V)(words, COUNT, found, only_even, SHMEM_CMP_EQ, wanted));           \
    TYPED(N, _wait_until_all##V)(words, COUNT, none, SHMEM_CMP_EQ, wanted);                          \
    CHECK(TYPED(N, _wait_until_any##V)(words, COUNT, none, SHMEM_CMP_EQ, wanted) == SIZE_MAX);       \
    CHECK(TYPED(N, _wait_until_any##V)(words, 0, NULL, SHMEM_CMP_EQ, wanted) == SIZE_MAX);           \
    CHECK(!TYPED(N, _wait_until_some##V)(words, COUNT, found, none, SHMEM_CMP_EQ, wanted));          \
    /* A series of calls comes to every word that satisfies the condition. */                        \
    while (TYPED(N, _test_any##V)(words, COUNT, NULL, SHMEM_CMP_EQ, wanted) != 3) {}                 \
    while (TYPED(N, _wait_until_any##V)(words, COUNT, NULL, SHMEM_CMP_EQ, wanted) != 3) {}           \
    for (int i = 0; i < 3; i++) {                                                                    \
        words[2] = 0;                                                                                \
        settle();                                                                                    \
        WAKE(N, T, &words[2], (T)-2);                                                                \
        if (i == 0)                                                                                  \
            CHECK(TYPED(N, _wait_until_any##V)(words, COUNT, only_even, SHMEM_CMP_EQ, wanted) == 2); \
        if (i == 1)                                                                                  \
            CHECK(as_bits(TYPED(N, _wait_until_some##V)(words, COUNT, found, only_even,              \
                                                        SHMEM_CMP_EQ, wanted)) == 4);                \
        if (i == 2) {                                                                                \
            WAKE(N, T, &words[0], (T)-2);                                                            \
            TYPED(N, _wait_until_all##V)(words, COUNT, NULL, SHMEM_CMP_EQ, wanted);                  \
            CHECK(words[0] == (T)-2);                                                                \
        }                                                                                            \
        CHECK(words[2] == (T)-2);                                                                    \
        settle();                                                                                    \
    }

#define MANY(N, T)                                    \
    static void many##N(void) {                       \
        T *words = (T *)arena;                        \
        const T values[COUNT] = {(T)-2, 5, (T)-2, 6}; \
        FORMS(N, T, , (T)-2, (T)-2)                   \
        FORMS(N, T, _vector, values, values[i])       \
    }
WAIT_TYPES(MANY)

static void untyped_deprecated_waits(void) {
    long *words = (long *)arena;
    words[0] = words[1] = 0;
    settle();
    shmem_long_atomic_set(&words[0], -1, right);
    shmem_wait(&words[0], 0);
    CHECK(words[0] == -1);
    shmem_long_atomic_set(&words[1], -1, right);
    (shmem_wait_until)(&words[1], SHMEM_CMP_LT, 0);
    CHECK(words[1] == -1);
    settle();
}

static void every_wait(void) {
#define RUN_ONE(N, T) one##N();
#define RUN_MANY(N, T) many##N();
    WAIT_TYPES(RUN_ONE)
    WAIT_TYPES(RUN_MANY)
    untyped_deprecated_waits();
}

int main(void) {
    start();
    in_heap_and_static(every_wait);
    return finish();
}
