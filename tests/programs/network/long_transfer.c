/* usage: long_transfer put|get|words MIB
 * PE 0 moves that much to or from PE 1, which has sent it a word and waits for that to complete. */
#include "../support/test.h"

static long word;

int main(int argc, char **argv) {
    CHECK(argc == 3);
    start();
    size_t count = atoi(argv[2]) * MIB / sizeof(long);
    int is_get = strcmp(argv[1], "get") == 0, sender = is_get;
    long *block = allocate(count * sizeof *block);
    for (size_t i = 0; i < count; i++) block[i] = me == sender ? NOISE(long, 0, i) : 0;
    shmem_barrier_all();
    if (me == 0 && is_get) {
        shmem_long_get(block, block, count, 1);
    } else if (me == 0 && strcmp(argv[1], "put") == 0) {
        shmem_long_put(block, block, count, 1);
    } else if (me == 0) {
        for (size_t i = 0; i < count; i += 64) shmem_long_put_nbi(block + i, block + i, 64, 1);
    } else {
        /* By now the answer has to queue behind the transfer. */
        usleep(200000);
        shmem_long_p(&word, 1, 0);
    }
    shmem_quiet();
    shmem_barrier_all();
    for (size_t i = 0; i < count; i++) CHECK(block[i] == NOISE(long, 0, i));
    return finish();
}
