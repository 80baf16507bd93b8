/* Compiles a kernel with NVRTC, given the directory of shmemg.h, and prints its PTX. */
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

static const char SOURCE[] =
    "#include <shmemg.h>\n"
    "extern \"C\" __global__ void send(shmemg_ctx_t ctx, uint64_t *words) {\n"
    "    shmemg_ctx_uint64_put_signal_tg(ctx, words + 2, words + 100, 50, words, 1,\n"
    "                                    SHMEM_SIGNAL_ADD, 0);\n"
    "    shmemg_uint64_atomic_inc(words + 1, 0);\n"
    "    shmemg_barrier_all_tg();\n"
    "}\n";

int main(int argc, char **argv) {
    const char *options[] = {"--gpu-architecture=sm_90", "-I", argv[argc - 1]};
    nvrtcProgram program;
    size_t len = 0;
    if (nvrtcCreateProgram(&program, SOURCE, "send.cu", 0, NULL, NULL))
        return 1;
    nvrtcResult status = nvrtcCompileProgram(program, 3, options);
    (status ? nvrtcGetProgramLogSize : nvrtcGetPTXSize)(program, &len);
    char *text = calloc(len + 1, 1);
    (status ? nvrtcGetProgramLog : nvrtcGetPTX)(program, text);
    puts(text);
    return status;
}
