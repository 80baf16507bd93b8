/* Runs a kernel for vendor.h, and fails where a GPU would hang or be undefined. */
#include <link.h>
#include <oxshmem/gpu/handle.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <thread>
#include <vector>

#include "vendor.h"

using oxshmem_gpu::Lanes;
using oxshmem_gpu::WARP;

namespace {

enum { STACK = 64 << 10 };
enum State { READY, NAPPING, CONVERGING, MEETING, AT_BARRIER, ENDED };

struct Lane {
    ucontext_t context;
    dim3 index;
    State state;
    /* Where it converges; or with whom it meets, what it brings and whose value it wants. */
    const void *site;
    Lanes lanes;
    unsigned long long value, result;
    int wanted;
};

struct Block {
    dim3 index, size, grid;
    std::function<void()> *kernel;
    std::vector<Lane> lanes;
    char *stacks, *shared, *shared_end;
    ucontext_t scheduler;
    Lane *current;
};

thread_local Block *block;

[[noreturn]] void misuse(const char *what) {
    fprintf(stderr, "simulator: %s\n", what);
    _exit(1);
}

unsigned long long pause_in(State state) {
    Lane *lane = block->current;
    lane->state = state;
    swapcontext(&lane->context, &block->scheduler);
    return lane->result;
}

unsigned long long meet(Lanes lanes, unsigned long long value, int wanted) {
    Lane *lane = block->current;
    if (!(lanes >> (lane - block->lanes.data()) % WARP & 1) ||
        (wanted >= 0 && !(lanes >> wanted & 1)))
        misuse("a lane is not in the mask that names it");
    lane->lanes = lanes, lane->value = value, lane->wanted = wanted;
    return pause_in(MEETING);
}

/* Lets go of the lanes of a warp that wait as its `first` does, if they are all there. */
void release(Lane *warp, unsigned size, const Lane &first) {
    Lanes alike = 0, votes = 0;
    bool converges = first.state == CONVERGING;
    for (unsigned i = 0; i < size; i++) {
        const Lane &lane = warp[i];
        if (lane.state == first.state &&
            (converges ? lane.site == first.site : lane.lanes == first.lanes))
            alike |= (Lanes)1 << i, votes |= (Lanes)(lane.value != 0) << i;
    }
    if (!converges && alike != first.lanes)
        return;
    for (unsigned i = 0; i < size; i++) {
        Lane &lane = warp[i];
        if (alike >> i & 1) {
            lane.result = converges ? alike : lane.wanted < 0 ? votes : warp[lane.wanted].value;
            lane.state = READY;
        }
    }
}

/* Shared memory is the executable's thread-local storage. */
int find_shared(dl_phdr_info *executable, size_t, void *) {
    block->shared = block->shared_end = (char *)executable->dlpi_tls_data;
    for (int i = 0; i < executable->dlpi_phnum; i++)
        if (executable->dlpi_phdr[i].p_type == PT_TLS)
            block->shared_end += executable->dlpi_phdr[i].p_memsz;
    return 1;
}

void start_lane() {
    (*block->kernel)();
    block->current->state = ENDED;
}

void prepare(Lane *lane, unsigned rank) {
    dim3 size = block->size;
    lane->index = dim3(rank % size.x, rank / size.x % size.y, rank / size.x / size.y);
    getcontext(&lane->context);
    lane->context.uc_stack.ss_sp = block->stacks + (size_t)rank * STACK;
    lane->context.uc_stack.ss_size = STACK;
    lane->context.uc_link = &block->scheduler;
    makecontext(&lane->context, start_lane, 0);
}

/* Runs each lane that can. Returns false once all have ended. */
bool step() {
    std::vector<Lane> &lanes = block->lanes;
    size_t counts[ENDED + 1] = {};
    /* Backwards, so that a first lane that is not waited for is late. */
    for (size_t i = lanes.size(); i-- > 0;)
        if (lanes[i].state <= NAPPING)
            swapcontext(&block->scheduler, &(block->current = &lanes[i])->context);
    for (size_t i = 0; i < lanes.size(); i++) {
        size_t start = i / WARP * WARP;
        if (lanes[i].state == CONVERGING || lanes[i].state == MEETING)
            release(&lanes[start], std::min<size_t>(WARP, lanes.size() - start), Lane(lanes[i]));
    }
    for (const Lane &lane : lanes)
        counts[lane.state]++;
    if (counts[ENDED] == lanes.size())
        return false;
    if (counts[AT_BARRIER] == lanes.size())
        for (Lane &lane : lanes)
            lane.state = READY;
    else if (!counts[READY] && !counts[NAPPING])
        misuse("lanes wait for others that will never come");
    else if (!counts[READY])
        usleep(20);
    return true;
}

void run(Block own) {
    size_t count = own.size.x * own.size.y * own.size.z;
    block = &own;
    own.lanes.resize(count);
    own.stacks =
        (char *)mmap(0, count * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    dl_iterate_phdr(find_shared, nullptr);
    for (size_t rank = 0; rank < count; rank++)
        prepare(&own.lanes[rank], rank);
    while (step()) {
    }
    munmap(own.stacks, count * STACK);
    block = nullptr;
}

} // namespace

const dim3 &simulated(int which) {
    const dim3 *all[] = {&block->current->index, &block->index, &block->size, &block->grid};
    return *all[which];
}

void __syncthreads() { pause_in(AT_BARRIER); }

void simulate(dim3 blocks, dim3 threads, std::function<void()> kernel) {
    std::vector<std::thread> running;
    for (unsigned x = 0; x < blocks.x; x++) {
        Block one{};
        one.index = dim3(x, 0, 0), one.size = threads, one.grid = blocks, one.kernel = &kernel;
        running.emplace_back(run, one);
    }
    for (std::thread &thread : running)
        thread.join();
}

namespace oxshmem_gpu {

/* Lanes are together if they came by the same calls. */
Lanes active_lanes() {
    uintptr_t path = 0;
    for (void **frame = (void **)__builtin_frame_address(0); is_private(frame);
         frame = (void **)*frame)
        path = path * 31 + (uintptr_t)frame[1];
    block->current->site = (void *)path;
    return pause_in(CONVERGING);
}

Lanes ballot(Lanes lanes, bool vote) { return meet(lanes, vote, -1); }

unsigned long long shuffle(Lanes lanes, unsigned long long value, unsigned lane) {
    return meet(lanes, value, lane);
}

void nap() { pause_in(NAPPING); }

bool is_in_a_kernel() { return block; }

bool is_private(const void *address) {
    return (uintptr_t)address - (uintptr_t)block->stacks < block->lanes.size() * STACK;
}

bool is_global(const void *address) {
    return !is_private(address) && !(address >= block->shared && address < block->shared_end);
}

} // namespace oxshmem_gpu
