/* The library's name, what is accessible, and pointers to peers where there are any. */
#include "support/typed.h"

static void name_and_version(void) {
    int major = 0, minor = 0;
    char name[SHMEM_MAX_NAME_LEN];
    memset(name, 'x', sizeof name);
    shmem_info_get_version(&major, &minor);
    shmem_info_get_name(name);
    CHECK(major == SHMEM_MAJOR_VERSION && minor == SHMEM_MINOR_VERSION);
    CHECK(strncmp(name, SHMEM_VENDOR_STRING, sizeof name) == 0);
}

static void private_memory_is_not_accessible(void) {
    int on_stack = 0, *from_malloc = calloc(1, sizeof(int));
    CHECK(!shmem_addr_accessible(&on_stack, right) && !shmem_addr_accessible(from_malloc, right));
    CHECK(!shmem_addr_accessible(NULL, right));
    CHECK(!shmem_pe_accessible(-1) && !shmem_pe_accessible(npes));
    free(from_malloc);
}

static void pointers_reach_peers(void) {
    extern char etext, end;
    int *word = (int *)arena + 1;
    int is_unmoved = getenv("TEST_UNMOVED") && (char *)word > &etext && (char *)word < &end;
    shmem_team_t reversed = split(SHMEM_TEAM_WORLD, npes - 1, -1, npes);
    *word = 100 + me;
    shmem_barrier_all();
    CHECK(!shmem_addr_accessible(word, npes));
    CHECK(shmem_team_ptr(SHMEM_TEAM_INVALID, word, 0) == NULL);
    for (int pe = 0; pe < npes; pe++) {
        CHECK(shmem_pe_accessible(pe) && shmem_addr_accessible(word, pe));
        int *there = shmem_ptr(word, pe);
        CHECK(there == shmem_team_ptr(reversed, word, npes - 1 - pe));
        CHECK(!there || *there == 100 + pe);
        /* The shared team is exactly the PEs that loads and stores can reach. */
        int shares = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0;
        CHECK((shares && (pe == me || !is_unmoved)) == (there != NULL));
        CHECK(shares || (pe != me && !getenv("TEST_EXPECT_POINTERS")));
    }
    shmem_barrier_all();

    int *there = shmem_ptr(word, right);
    if (there)
        *there = me;
    else
        shmem_int_p(word, me, right);
    shmem_barrier_all();
    CHECK(*word == left);
    shmem_team_destroy(reversed);
}

int main(void) {
    start();
    name_and_version();
    private_memory_is_not_accessible();
    in_heap_and_static(pointers_reach_peers);
    return finish();
}
