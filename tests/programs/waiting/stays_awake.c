/* usage: stays_awake PERCENT
 * Prints how many milliseconds a wait lasts before its first sleep. The clocks are simulated: they
 * move only in a yield, and PERCENT of that time is this thread's. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>

#include "../support/test.h"

static __thread long is_simulated, elapsed, used;
static long percent, flag;

int sched_yield(void) { return elapsed += 10000, used += 100 * percent, 0; }

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!is_simulated) return (int)syscall(SYS_clock_gettime, clock, time);
    long now = clock == CLOCK_THREAD_CPUTIME_ID ? used : elapsed;
    *time = (struct timespec){now / 1000000000, now % 1000000000};
    return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *rest) {
    if (!is_simulated) return syscall(SYS_clock_nanosleep, clock, flags, time, rest) ? errno : 0;
    flag = 1;
    return 0;
}

int nanosleep(const struct timespec *time, struct timespec *rest) {
    return (errno = clock_nanosleep(CLOCK_MONOTONIC, 0, time, rest)) ? -1 : 0;
}

int main(int argc, char **argv) {
    start();
    CHECK(argc == 2);
    percent = atoi(argv[1]);
    is_simulated = 1, elapsed = 0;
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    is_simulated = 0;
    printf("awake for %ld\n", elapsed / 1000000);
    return finish();
}
