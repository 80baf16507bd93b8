/* Runs the case named by argv[1]: with its mistake if argv[2] is "wrong", and otherwise corrected.
 *
 * A comment "CASE: LABEL" at the end of a line lets a test expect that line in the report. */
#ifndef MISTAKE_H
#define MISTAKE_H

#include "test.h"

static int wrong;

#define CASE(name) if (strcmp(argv[1], #name) == 0) name(), found = 1

static inline void choose(int argc, char **argv) {
    CHECK(argc == 3);
    wrong = strcmp(argv[2], "wrong") == 0;
}

#endif
