/* Built twice, with the variables in either ORDER. The heap works; argv[1] names what must not. */
#include "../support/blocks.h"

static struct {
    long ORDER;
} variables;
/* Too long to travel in a message of the collectives' own. */
enum { MANY = 50000 };
static long source[MANY], dest[MANY];
static const long constant[] = {1};

int main(int argc, char **argv) {
    const char *use = argc > 1 ? argv[1] : "";
    start();
    long *block = allocate(sizeof source);
    expect_symmetric(block, sizeof source);
    shmem_barrier_all();
    block[99] = me + 1;
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, block, block, 100);
    CHECK(block[99] == npes * (npes + 1) / 2);
    CHECK(shmem_addr_accessible(block, right) && !shmem_addr_accessible(&variables, right));
    CHECK(!shmem_ptr(&variables, right) && !shmem_ptr(constant, right));
    shmem_long_p(&variables.first, 1, me);
    shmem_barrier_all();
    CHECK(variables.first == 1);

    if (me == 0 && !strcmp(use, "put")) shmem_long_p(&variables.first, 2, right);
    if (me == 0 && !strcmp(use, "atomic")) shmem_long_atomic_inc(&variables.first, right);
    if (me == 0 && !strcmp(use, "constant")) shmem_long_g(constant, right);
    if (!strcmp(use, "sum")) shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, source, MANY);
    return finish();
}
