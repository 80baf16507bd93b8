/* What a thread does between two looks at something that it waits for. */
#ifndef OXSHMEM_GPU_BACKOFF_H
#define OXSHMEM_GPU_BACKOFF_H

#include "layout.h"

namespace oxshmem_gpu {

struct Backoff {
    u32 looks = 0;

    /* Tens of milliseconds apart it asks the host whether the job is ending, and then ends too. */
    OXSHMEM_DEVICE void pause(const Queue *queue) {
        if (++looks <= EAGER_LOOKS)
            return;
        nap();
        if (looks % (1 << 16) == 0 && load(queue->is_closed))
            end_thread();
    }
};

} // namespace oxshmem_gpu

#endif
