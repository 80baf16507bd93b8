/* usage: killed PE VICTIM PHASE MICROSECONDS
 * That long after PHASE begins, PE says which phase it has reached, and sends SIGKILL to the VICTIM:
 * `itself` or the `launcher`. */
#include "../support/test.h"
#include <signal.h>
#include <sys/time.h>

static char **arguments;
static const char *volatile phase;
static pid_t victim;

static void strike(int signal) {
    (void)signal;
    if (write(STDOUT_FILENO, phase, strlen(phase)) > 0) kill(victim, SIGKILL);
}

static void enter(const char *name) {
    phase = name;
    if (strcmp(arguments[1], getenv("OXSHMEM_PE")) || strcmp(arguments[3], name)) return;
    victim = strcmp(arguments[2], "launcher") ? getpid() : getppid();
    signal(SIGALRM, strike);
    struct itimerval once = {.it_value.tv_usec = atoi(arguments[4])};
    CHECK(setitimer(ITIMER_REAL, &once, NULL) == 0);
}

int main(int argc, char **argv) {
    static long lock, count;
    CHECK(argc == 5);
    arguments = argv;
    enter("init");
    start();
    enter("work");
    for (int round = 0; round < 10; round++) {
        long *block = allocate(sizeof(long) << round);
        shmem_set_lock(&lock);
        shmem_long_atomic_inc(&count, 0);
        shmem_clear_lock(&lock);
        shmem_long_sum_reduce(SHMEM_TEAM_WORLD, block, &count, 1);
        shmem_free(block);
    }
    enter("finalize");
    shmem_finalize();
    enter("exit");
    return 0;
}
