/* usage: lost_peer put|get|atomic|wait COMMAND
 * The last PE talks to PE 0, has a shell run COMMAND, and idles. PE 0 goes on as it is told. */
#include "../support/test.h"

static long word, never;
static int narrow;

int main(int argc, char **argv) {
    CHECK(argc == 3);
    start();
    int last = npes - 1;
    shmem_long_p(&word, 1, last - me);
    shmem_barrier_all();
    if (me == last) CHECK(system(argv[2]) == 0);
    while (me != 0) pause();
    for (;;) {
        if (strcmp(argv[1], "wait") == 0) shmem_long_wait_until(&never, SHMEM_CMP_NE, 0);
        if (strcmp(argv[1], "get") == 0) shmem_long_g(&word, last);
        if (strcmp(argv[1], "atomic") == 0) shmem_int_atomic_fetch_inc(&narrow, last);
        /* With no quiet, nothing ever waits for the peer. */
        shmem_long_p(&word, 1, last);
        usleep(1000);
    }
}
