/* Tries a space from end to end. */
#ifndef SPACES_H
#define SPACES_H

#include "kinds.h"

/* Fills each PE's `size` bytes from its neighbour, destroys the space, and says if it was mapped. */
static inline int was_mapped(shmemx_space_t space, size_t size) {
    unsigned char *block = zeros_in(space, size), *sent = pattern(me, size);
    int is_mapped = shmem_ptr(block, right) != NULL;
    shmem_putmem(block, sent, size, right);
    shmem_barrier_all();
    CHECK(holds(block, left, size));
    free(sent);
    OK(shmemx_space_destroy(space));
    return is_mapped;
}

/* The same, with a space that is made of the program's memory. */
static inline int was_mapped_in(shmemx_kind_t kind, void *memory, size_t size) {
    shmemx_segment_t segment;
    shmemx_space_t space;
    OK(shmemx_segment_create(kind, memory, size, &segment));
    OK(shmemx_space_create_from(SHMEM_TEAM_WORLD, segment, &space));
    int is_mapped = was_mapped(space, size);
    OK(shmemx_segment_destroy(segment));
    return is_mapped;
}

#endif
