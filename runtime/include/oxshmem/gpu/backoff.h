/* What a thread does between two looks at something that it waits for. */
#ifndef OXSHMEM_GPU_BACKOFF_H
#define OXSHMEM_GPU_BACKOFF_H

#include "vendor.h"

namespace oxshmem_gpu {

struct Backoff {
    u32 looks = 0;

    OXSHMEM_DEVICE void pause() {
        if (++looks > EAGER_LOOKS)
            nap();
    }
};

} // namespace oxshmem_gpu

#endif
