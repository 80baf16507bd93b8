/* Undoes hide_macros.h. */
OXSHMEM_GPU_NAMES(OXSHMEM_GPU_POP)
