/* usage: ending HOW [STATUS]
 * PE 1 ends as it is told, while PE 2 computes and the others wait in a barrier. Every PE has a line
 * in its stdio buffer by then. */
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Longer than any PE but the caller of a global exit is left alone. */
static void slow_handler(void) {
    usleep(300000);
    puts("handler finished");
}

int main(int argc, char **argv) {
    const char *how = argv[1];
    int status = argc > 2 ? atoi(argv[2]) : 0;
    shmem_init();
    int me = shmem_my_pe();
    printf("PE %d is process %d\n", me, getpid());
    if (!strcmp(how, "hang")) fflush(stdout);
    shmem_barrier_all();

    if (!strcmp(how, "after_finalize")) {
        shmem_finalize();
        if (me == 1) return status;
        slow_handler();
        return 0;
    }
    if (me == 1) {
        static long word;
        if (!strcmp(how, "global_exit")) {
            atexit(slow_handler);
            shmem_global_exit(status);
        }
        if (!strcmp(how, "exit")) exit(status);
        if (!strcmp(how, "misuse")) shmem_long_p(&word, 0, 99);
        if (!strcmp(how, "signal")) {
            fflush(stdout);
            raise(status);
        }
    }
    while (me == 1 || me == 2) pause();
    shmem_barrier_all();
    puts("not reached");
    return 0;
}
