/* A PE's side of the talk with oshbench, and the clock. */
#ifndef SERVE_H
#define SERVE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

typedef enum { RIGHT, WRONG, ABSENT } verdict;

static int me, pes;
static int64_t started_ns, elapsed_ns;

/* Runs a kernel, and sets elapsed_ns. */
static verdict run(const char *name, long words, long count);

static verdict judge(bool right) { return right ? RIGHT : WRONG; }

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "PE %d could not %s\n", me, what);
        _exit(1);
    }
}

static int connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int driver = socket(AF_UNIX, SOCK_STREAM, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    require(connect(driver, (struct sockaddr *)&address, sizeof address) == 0, "reach oshbench");
    return driver;
}

/* The alarm ends a PE that hangs, even if oshbench is no longer there to do it. */
static void serve(int driver, unsigned limit_seconds)
{
    FILE *requests = fdopen(driver, "r");
    char name[64];
    long bytes, count;
    alarm(0);
    while (fscanf(requests, "%63s %ld %ld", name, &bytes, &count) == 3) {
        long words = bytes / sizeof(long);
        alarm(limit_seconds);
        /* A call for each PE touches every page that a collective will. */
        verdict warm_up = run(name, words, count / 8 + (count < pes ? count : pes));
        verdict timed = run(name, words, count);
        alarm(0);
        if (warm_up == RIGHT && timed == RIGHT)
            dprintf(driver, "%lld\n", (long long)elapsed_ns);
        else
            dprintf(driver, "%s\n", timed == ABSENT ? "absent" : "wrong");
    }
    alarm(limit_seconds);
}

#endif
