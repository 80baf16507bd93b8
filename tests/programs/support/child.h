#ifndef CHILD_H
#define CHILD_H

#include <sys/wait.h>

#include "test.h"

static inline void expect_clean_exit(pid_t child) {
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

#endif
