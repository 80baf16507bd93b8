/*
 * For programs that test memory kinds. They touch device memory only through shmemx calls.
 *
 * TEST_CLASS names a class, such as cuda, or a list that the PEs take in turn, such as cuda,host.
 */
#ifndef KINDS_H
#define KINDS_H

#include <shmemx.h>

#include "test.h"

static inline void check_status(int status, int expected, const char *words, const char *function,
                                int line, const char *call) {
    int holds = status == expected && strstr(shmemx_last_error(), words);
    if (!holds)
        fprintf(stderr, "PE %d: status %d, last error: %s\n", me, status, shmemx_last_error());
    check(holds, function, line, call);
}
#define OK(call) check_status(call, SHMEMX_SUCCESS, "", __func__, __LINE__, #call)
/* The call fails with SHMEMX_ERR_<cause>, and the text has these words. */
#define REFUSED(call, cause, words) \
    check_status(call, SHMEMX_ERR_##cause, words, __func__, __LINE__, #call)

static inline const char *class_of(int pe) {
    static char list[256];
    char *classes[16];
    int count = 0;
    CHECK(getenv("TEST_CLASS"));
    snprintf(list, sizeof list, "%s", getenv("TEST_CLASS"));
    for (char *name = strtok(list, ","); name && count < 16; name = strtok(NULL, ","))
        classes[count++] = name;
    CHECK(count > 0);
    return classes[pe % count];
}

/* PEs take the class's devices in turn. */
static inline shmemx_kind_t kind_of(const char *name) {
    shmemx_kind_t kind = SHMEMX_KIND_HOST;
    shmemx_kind_args_t args = {0, 0, NULL, NULL};
    int count;
    if (strcmp(name, SHMEMX_CLASS_HOST) != 0) {
        OK(shmemx_device_count(name, &count));
        args.device = count ? me % count : 0;
        OK(shmemx_kind_create(name, &args, 0, &kind));
    }
    return kind;
}

static inline shmemx_kind_t own_kind(void) { return kind_of(class_of(me)); }

static inline shmemx_space_t new_space(shmem_team_t team, shmemx_kind_t kind, size_t size) {
    shmemx_space_t space;
    OK(shmemx_space_create(team, kind, size, &space));
    return space;
}

static inline void *zeros_in(shmemx_space_t space, size_t size) {
    void *block = shmemx_space_calloc(space, size, 1);
    OK(block ? SHMEMX_SUCCESS : SHMEMX_ERR_FAILED);
    return block;
}

static inline void *memory_of(shmemx_kind_t kind, size_t size) {
    void *memory;
    OK(shmemx_kind_alloc(kind, size, &memory));
    return memory;
}

static inline unsigned char *pattern(uint64_t seed, size_t size) {
    uint64_t *words = (uint64_t *)malloc(size + 8);
    CHECK(words);
    for (size_t at = 0; at <= size / 8; at++)
        words[at] = noise(seed, at);
    return (unsigned char *)words;
}

static inline void fill(void *memory, uint64_t seed, size_t size) {
    unsigned char *bytes = pattern(seed, size);
    OK(shmemx_memcpy(memory, bytes, size));
    free(bytes);
}

/* Whether memory of any kind is as fill leaves it. */
static inline int holds(const void *memory, uint64_t seed, size_t size) {
    unsigned char *expected = pattern(seed, size), *found = (unsigned char *)malloc(size + 1);
    OK(shmemx_memcpy(found, memory, size));
    int same = memcmp(found, expected, size) == 0;
    free(expected);
    free(found);
    return same;
}

static inline long peek(const long *word) {
    long value;
    OK(shmemx_memcpy(&value, word, sizeof value));
    return value;
}

static inline void poke(long *word, long value) { OK(shmemx_memcpy(word, &value, sizeof value)); }

#endif
