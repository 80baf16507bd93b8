/* usage: huge_pages heap | space | none
 * What is wholly resident comes to be mapped with huge pages, by its owner and by a neighbour. */
#define _GNU_SOURCE
#include <dirent.h>
#include <shmemx.h>

#include "../support/child.h"
#include "../support/resident.h"

#define HUGE_PAGE (2 * MIB)
#define SIZE (48 * MIB)
#define DENSE (4 * HUGE_PAGE)

/* Of the mapping that has `address`. */
static size_t mapped_as_huge(void *address) {
    FILE *mappings = fopen("/proc/self/smaps", "r");
    char line[512];
    size_t first, end, kib, found = 0;
    for (int is_it = 0; fgets(line, sizeof line, mappings);) {
        if (sscanf(line, "%zx-%zx", &first, &end) == 2) is_it = (size_t)address - first < end - first;
        if (is_it && sscanf(line, "ShmemPmdMapped: %zu", &kib) == 1) found = kib * KIB;
    }
    fclose(mappings);
    return found;
}

static int threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

/* The owner and its neighbour count in the same words all along, so a move must lose no write. */
static void becomes_huge(char *dense) {
    static int is_done[2];
    long *own = (long *)dense, *other = shmem_ptr(dense, right), rounds = 0;
    static long their_rounds;
    size_t stride = 64 * KIB / sizeof *own, words = DENSE / sizeof *own;
    memset(dense, 0, DENSE);
    is_done[0] = is_done[1] = 0;
    shmem_barrier_all();
    for (; !(shmem_int_atomic_fetch(is_done, 0) && shmem_int_atomic_fetch(is_done + 1, 0)); rounds++) {
        for (size_t i = 0; i < words; i += stride) {
            shmem_long_atomic_inc(own + i, me);
            shmem_long_atomic_inc(own + i, right);
        }
        if (mapped_as_huge(own) == DENSE && mapped_as_huge(other) == DENSE)
            shmem_int_atomic_set(is_done + me, 1, 0);
        usleep(500);
    }
    shmem_long_p(&their_rounds, rounds, right);
    shmem_barrier_all();
    for (size_t i = 0; i < words; i += stride) CHECK(own[i] == rounds + their_rounds);
}

static void a_child_gets_a_copy(char *dense) {
    char *other = shmem_ptr(dense, right);
    dense[100] = 1;
    shmem_barrier_all();
    pid_t child = fork();
    if (child == 0) _exit(dense[100]++ != 1 || other[100]++ != 1);
    expect_clean_exit(child);
    shmem_barrier_all();
    CHECK(dense[100] == 1);
}

int main(int argc, char **argv) {
    start();
    CHECK(argc == 2 && npes == 2);
    int before = threads();
    shmem_free(allocate(8 * MIB));
    CHECK(threads() == before);
    if (!strcmp(argv[1], "none")) {
        allocate(SIZE);
        CHECK(threads() == before);
        return finish();
    }
    shmemx_space_t space = SHMEMX_SPACE_INVALID;
    int is_space = !strcmp(argv[1], "space");
    if (is_space) CHECK(!shmemx_space_create_growing(SHMEM_TEAM_WORLD, SHMEMX_KIND_HOST, 0, &space));
    for (int round = 0; round < 2; round++) {
        char *block = is_space ? shmemx_space_align(space, HUGE_PAGE, SIZE) : shmem_align(HUGE_PAGE, SIZE);
        /* Ranges are looked at in order, so these two have been when the next are huge. */
        size_t page = sysconf(_SC_PAGESIZE);
        block[0] = 1;
        memset(block + HUGE_PAGE, 1, HUGE_PAGE - page);
        becomes_huge(block + 2 * HUGE_PAGE);
        CHECK(resident(block, SIZE) == HUGE_PAGE + DENSE);
        a_child_gets_a_copy(block + 2 * HUGE_PAGE);
        is_space ? CHECK(!shmemx_space_free(space, block)) : shmem_free(block);
        CHECK(resident(block, SIZE) == 0);
    }
    shmem_finalize();
    /* A thread is listed for a moment after it has been joined. */
    while (threads() > before) usleep(1000);
    return passed();
}
