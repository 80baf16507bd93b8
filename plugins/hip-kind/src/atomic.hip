// One atomic operation, at system scope so that it also holds against peer devices.
// hiprtc compiles this for the device in use. The parameters are those of KernelArguments.

typedef unsigned long long u64;

template <typename T> __attribute__((device)) T apply(T *word, u64 kind, T operand, T old) {
    switch (kind) {
    case 1: return __atomic_exchange_n(word, operand, __ATOMIC_SEQ_CST);
    case 2:
        __atomic_compare_exchange_n(word, &old, operand, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
        return old;
    case 3: return __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST);
    // PCIe has no atomics for and, or and xor, and drops them.
    case 4:
    case 5:
    case 6:
        old = __atomic_load_n(word, __ATOMIC_RELAXED);
        for (;;) {
            T value = kind == 4 ? old & operand : kind == 5 ? old | operand : old ^ operand;
            if (__atomic_compare_exchange_n(word, &old, value, false, __ATOMIC_SEQ_CST,
                                            __ATOMIC_RELAXED))
                return old;
        }
    default: return __atomic_load_n(word, __ATOMIC_SEQ_CST);
    }
}

extern "C" __attribute__((global)) void oxshmem_atomic(void *word, u64 *result, u64 width, u64 kind,
                                                       u64 operand, u64 compare) {
    *result = width == 4 ? apply<unsigned>((unsigned *)word, kind, operand, compare)
                         : apply<u64>((u64 *)word, kind, operand, compare);
}
