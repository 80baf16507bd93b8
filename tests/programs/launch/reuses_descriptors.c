/* usage: reuses_descriptors SOCKET WHEN HOW
 * Puts its own connection to SOCKET in the place of every socket that it has, before or after
 * shmem_init as WHEN says, and then ends. It writes nothing to that connection. */
#include "../support/test.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static void take_over(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    int own = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(connect(own, (struct sockaddr *)&address, sizeof address) == 0);
    struct stat status;
    for (int number = 3; number < 256; number++) {
        if (fstat(number, &status) != 0 || !S_ISSOCK(status.st_mode)) continue;
        /* A launcher that saw its connection close could kill the PE before it does harm. */
        CHECK(dup2(number, 256 + number) > 0 && dup2(own, number) == number);
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    int is_early = strcmp(argv[2], "before") == 0;
    if (is_early) take_over(argv[1]);
    start();
    if (!is_early) take_over(argv[1]);
    if (strcmp(argv[3], "global_exit") == 0) shmem_global_exit(0);
    return finish();
}
