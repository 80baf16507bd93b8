/* usage: last_words DIRECTORY HOW STATUS [HABIT]
 * Each of four PEs has a line in the buffer of the file DIRECTORY/PE, and an exit handler that adds
 * another. PE 0 then ends as HOW says, while PE 1 sleeps, PE 2 waits in a barrier and PE 3 waits for
 * input. HABIT changes what those do. */
#include "../support/test.h"

#include <pthread.h>
#include <signal.h>

static FILE *file;
static const char *habit;

static int has(const char *name) { return strcmp(habit, name) == 0; }

static void handler(void) {
    /* Longer than a PE that computes is left alone. */
    if (me == 0) usleep(300000);
    if (me == 2 && has("waits_in_handler")) shmem_barrier_all();
    while (me == 2 && has("hangs_in_handler")) pause();
}

static void last_handler(void) { fputs("handler\n", file); }

static void on_sigterm(int number) { (void)number; }

static void *count(void *unused) {
    for (long number = 0;; number++) {
        if (me == 3) dprintf(fileno(file), "%ld\n", number);
        else fprintf(file, "%ld\n", number);
    }
    return unused;
}

static void end(const char *how, int status) {
    static long word;
    if (strcmp(how, "global_exit") == 0) shmem_global_exit(status);
    if (strcmp(how, "misuse") == 0) shmem_long_p(&word, 0, 99);
    if (strcmp(how, "finalize") == 0) shmem_finalize();
    if (strcmp(how, "_exit") == 0) _exit(status);
    exit(status);
}

int main(int argc, char **argv) {
    char path[4096], line[8];
    int ends[2];
    pthread_t thread;
    CHECK(argc > 3);
    habit = argc > 4 ? argv[4] : "";
    start();
    snprintf(path, sizeof path, "%s/%d", argv[1], me);
    CHECK((file = fopen(path, "w")) && pipe(ends) == 0);
    FILE *input = fdopen(ends[0], "r");
    if (!has("counts")) {
        fputs("data\n", file);
        atexit(last_handler);
        atexit(handler);
    }
    if (has("counts") && me > 0) CHECK(pthread_create(&thread, NULL, count, NULL) == 0);
    if (has("ignores_sigterm")) signal(SIGTERM, me == 1 ? SIG_IGN : on_sigterm);
    if (has("keeps_a_lock") && me == 1) flockfile(file);
    if (has("prints")) printf("unfinished line of PE %d", me);
    shmem_barrier_all();

    if (has("exits_too")) {
        usleep(100000 * me);
        return 0;
    }
    if (me == 0) {
        usleep(20000);
        end(argv[2], atoi(argv[3]));
    }
    if (has("allocates")) shmem_malloc(8);
    if (me == 1 || has("sleeps")) sleep(1000);
    if (me == 2) shmem_barrier_all();
    if (me == 3 && fgets(line, sizeof line, input)) return 1;
    fputs("ran on\n", file);
    return 1;
}
