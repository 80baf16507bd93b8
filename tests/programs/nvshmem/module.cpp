/* usage: module NVSHMEM_INCLUDE CUDA_INCLUDE [LIBRARY]. A kernel from NVRTC, in a process that may hold LIBRARY too. */
#include <dlfcn.h>
#include <nvrtc.h>
#include <nvshmemx.h>

#include <string>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "false: %s\n", #condition), exit(1)))

static const char SOURCE[] = R"(
    #include <nvshmem.h>
    extern "C" __global__ void count(int *word) {
        nvshmem_int_atomic_add(word, nvshmem_my_pe() + 1, 0);
        nvshmemx_barrier_all_block();
        nvshmemx_int_broadcast_block(NVSHMEMX_TEAM_NODE, word + 1, word, 1, 0);
    })";

static std::string compile(const char *ours, const char *cudas) {
    const char *options[] = {"--gpu-architecture=compute_80", "-I", ours, "-I", cudas};
    nvrtcProgram program;
    size_t len = 0;
    CHECK(!nvrtcCreateProgram(&program, SOURCE, "count.cu", 0, NULL, NULL));
    const bool failed = nvrtcCompileProgram(program, 5, options);
    (failed ? nvrtcGetProgramLogSize : nvrtcGetPTXSize)(program, &len);
    std::string text(len, 0);
    (failed ? nvrtcGetProgramLog : nvrtcGetPTX)(program, &text[0]);
    CHECK(!failed || puts(text.c_str()) == EOF);
    return text;
}

int main(int argc, char **argv) {
    const std::string ptx = compile(argv[1], argv[2]);
#ifdef ONLY_COMPILE
    return argc != 3 || puts(ptx.c_str()) == EOF;
#else
    CHECK(argc == 3 || dlopen(argv[3], RTLD_NOW | RTLD_GLOBAL));

    CUmodule module;
    CUfunction kernel;
    CHECK(!cudaFree(NULL));
    nvshmem_init();
    CHECK(!cuModuleLoadData(&module, ptx.c_str()) && !cuModuleGetFunction(&kernel, module, "count"));
    CHECK(!nvshmemx_cumodule_init(module));
    int *word = (int *)nvshmem_calloc(2, sizeof *word), pes = nvshmem_n_pes();
    void *arguments[] = {&word};
    CHECK(!cuLaunchKernel(kernel, 1, 1, 1, 10, 1, 1, 0, 0, arguments, NULL) && !cuCtxSynchronize());
    CHECK(nvshmem_int_g(word + 1, nvshmem_my_pe()) == 5 * pes * (pes + 1));
    CHECK(!nvshmemx_cumodule_finalize(module));
    nvshmem_finalize();
#endif
}
