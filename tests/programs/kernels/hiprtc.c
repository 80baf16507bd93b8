/* Has the real hiprtc compile a file for gfx90a, which needs no GPU, and prints what it says. */
#include <hip/hiprtc.h>
#include <stdio.h>

int main(int argc, char **argv) {
    static char source[1 << 20], log[1 << 20];
    const char *target = "--gpu-architecture=gfx90a";
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    hiprtcProgram program;
    size_t len = 0;
    if (!file || !fread(source, 1, sizeof source - 1, file) ||
        hiprtcCreateProgram(&program, source, "oxshmem.hip", 0, NULL, NULL) != HIPRTC_SUCCESS)
        return 2;
    hiprtcResult result = hiprtcCompileProgram(program, 1, &target);
    if (hiprtcGetProgramLogSize(program, &len) == HIPRTC_SUCCESS && len < sizeof log)
        hiprtcGetProgramLog(program, log);
    fputs(log, stderr);
    return result != HIPRTC_SUCCESS;
}
