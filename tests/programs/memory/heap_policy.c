/* usage: heap_policy MODE
 * PE 1 has the memory policy MODE, as from numactl, and PE 0 none. Each asks which one its own touch
 * of either heap would follow. */
#define _GNU_SOURCE
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include "../support/test.h"

static int mode_at(void *address, unsigned long *domains) {
    int mode = -1;
    CHECK(syscall(SYS_get_mempolicy, &mode, domains, 1024ul, address, (long)MPOL_F_ADDR) == 0);
    return mode;
}

int main(int argc, char **argv) {
    unsigned domain;
    unsigned long own[16] = {0}, found[16];
    CHECK(argc == 2 && syscall(SYS_getcpu, NULL, &domain, NULL) == 0);
    own[domain / 64] = 1ul << domain % 64;
    int mode = strcmp(argv[1], "bind") ? MPOL_INTERLEAVE : MPOL_BIND;
    if (atoi(getenv("OXSHMEM_PE")) == 1) CHECK(syscall(SYS_set_mempolicy, mode, own, 1024ul) == 0);
    start();
    char *far_end = (char *)allocate(40 * MIB) + 39 * MIB;
    for (int pe = 0; pe < 2; pe++) {
        CHECK(mode_at(shmem_ptr(far_end, pe), found) == (pe == 0 ? MPOL_PREFERRED : mode));
        CHECK(pe != me || !memcmp(found, own, sizeof own));
    }
    return finish();
}
