/* A job that does nothing.
 *
 *     empty PES LIMIT_SECONDS [resident]
 *
 * With `resident`, each PE prints its resident memory. The floor is as many plain processes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int usage(void)
{
    fputs("usage: empty PES LIMIT_SECONDS [resident]\n", stderr);
    return 2;
}

static void print_resident(void)
{
    char line[256];
    FILE *memory = fopen("/proc/self/smaps_rollup", "r");
    while (memory && fgets(line, sizeof line, memory))
        if (strncmp(line, "Rss:", 4) == 0)
            fputs(line, stdout);
    fflush(stdout);
}

#ifdef FLOOR
#include <spawn.h>
#include <sys/wait.h>

extern char **environ;

int main(int argc, char **argv)
{
    if (argc < 2)
        return usage();
    int pes = atoi(argv[1]), failed = 0, status;
    pid_t child;
    argv[1] = "1";
    for (int pe = 1; pe < pes; pe++)
        failed |= posix_spawn(&child, argv[0], NULL, NULL, argv, environ);
    if (argc > 3)
        print_resident();
    while (wait(&status) > 0)
        failed |= status;
    return failed != 0;
}
#else
#include <shmem.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        return usage();
    alarm(atoi(argv[2]));
    shmem_init();
    int pes = shmem_n_pes();
    if (argc > 3) {
        shmem_barrier_all();
        print_resident();
    }
    shmem_finalize();
    return pes != atoi(argv[1]);
}
#endif
