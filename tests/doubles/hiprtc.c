/*
 * A double of hiprtc, which is in HIP's library up to ROCm 6. A program's code is its source.
 *
 *   GPU_DOUBLE_SOURCE  a file that is left with the last source
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

EXPORT const char *hiprtcGetErrorString(int status) { return status_text(status); }

EXPORT int hiprtcCreateProgram(char **program, const char *source, const char *name, int headers,
                               const char **texts, const char **names) {
    CALL;
    REQUIRE(name && !headers && !texts && !names, INVALID_VALUE);
    const char *path = getenv("GPU_DOUBLE_SOURCE");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file)
        fputs(source, file), fclose(file);
    *program = strcpy(hold(strlen(source) + 1), source);
    return OK;
}

EXPORT int hiprtcCompileProgram(char *program, int count, const char **options) {
    CALL;
    return program && (!count || options) ? OK : INVALID_VALUE;
}

EXPORT int hiprtcGetCodeSize(char *program, size_t *len) {
    CALL;
    *len = strlen(program) + 1;
    return OK;
}

EXPORT int hiprtcGetCode(char *program, char *code) {
    CALL;
    strcpy(code, program);
    return OK;
}

EXPORT int hiprtcDestroyProgram(char **program) {
    RELEASE;
    let_go(*program);
    return OK;
}
