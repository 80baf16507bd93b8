/* No child gets the transport's sockets, and one that runs a program gets none of its descriptors. */
#include "../support/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>

extern char **environ;
static long word;

enum { DESCRIPTORS = 1024 };

static int network_sockets(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTORS; descriptor++) {
        struct sockaddr_storage address;
        socklen_t length = sizeof address;
        if (getsockname(descriptor, (struct sockaddr *)&address, &length) == 0)
            count += address.ss_family == AF_INET || address.ss_family == AF_INET6;
    }
    return count;
}

static int inheritable(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTORS; descriptor++)
        count += fcntl(descriptor, F_GETFD) == 0;
    return count;
}

int main(int argc, char **argv) {
    if (argc > 1) return network_sockets();
    int before = inheritable();
    start();
    shmem_long_atomic_inc(&word, right);
    shmem_barrier_all();
    CHECK(network_sockets() >= 2);

    /* Like `system`, it runs no fork handler. */
    pid_t child;
    CHECK(posix_spawn(&child, argv[0], NULL, NULL, (char *[]){argv[0], "child", NULL}, environ) == 0);
    expect_clean_exit(child);
    CHECK(inheritable() <= before);
    child = fork();
    if (child == 0) _exit(network_sockets());
    expect_clean_exit(child);

    shmem_long_atomic_inc(&word, right);
    shmem_barrier_all();
    CHECK(word == 2);
    return finish();
}
