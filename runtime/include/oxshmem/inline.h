/*
 * The smallest routines again, for the compiler to inline: a call costs more than they do.
 *
 * Each does the work itself only if the library has opened the table below and the routine is the
 * library's own, not a profiling tool's. Otherwise it calls the routine. These definitions emit no
 * symbol, so a tool may still define the same names.
 */
#pragma GCC system_header

#ifdef __cplusplus
extern "C" {
#endif

/* Programs are compiled against these layouts. Another one takes another name. */
struct oxshmem_direct_1 {
    /* The library's code. Its length is the gate of copies: 0 unless any buffer is the host's. */
    uintptr_t _code, _code_length;
    /* The heap, then the statics. */
    struct {
        uintptr_t _start, _length;
    } _ranges[2];
    uintptr_t _npes;
    char *_mapped[1024][2];
};

struct oxshmem_direct_2 {
    /* The same length, or 0: for routines with no local buffer, and for fence and quiet. */
    uintptr_t _word_gate, _order_gate;
    /* Where malloc has its small blocks, which cannot be a device's. */
    uintptr_t _data;
    const uintptr_t *_data_end;
    uintptr_t _unused[4];
    /* Up to a 0. Each has a space's first page above 28 bits for its count of pages. */
    uintptr_t _spaces[8];
    struct oxshmem_direct_1 _first;
    uintptr_t _padding;
    char *_mapped_spaces[1024][8];
};

extern const struct oxshmem_direct_2 *const oxshmem_direct_2;

/* For the helpers, which the library does not have. */
#define OXSHMEM_ALWAYS_INLINE                                                           \
    extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __artificial__, \
                                     __no_instrument_function__))
#ifdef __clang__
#define OXSHMEM_INLINE OXSHMEM_ALWAYS_INLINE
#else
/* GCC cannot inline into a caller that is built for another CPU. Unless forced, it then calls. */
#define OXSHMEM_INLINE \
    extern __inline__ __attribute__((__gnu_inline__, __artificial__, __no_instrument_function__))
#endif
/* Programs count on these routines to keep the compiler from moving their own accesses. */
#define OXSHMEM_COMPILER_FENCE __asm__ __volatile__("" ::: "memory")
/* What follows a get comes after it, so that a flag vouches for the data that was put before. */
#define OXSHMEM_ACQUIRE __atomic_thread_fence(__ATOMIC_ACQUIRE)
/* The compiler forgets what it knows of a pointer. */
#define OXSHMEM_HIDE(pointer) __asm__("" : "+r"(pointer))

#define OXSHMEM_IS_OPEN(gate) \
    ((uintptr_t)_routine - oxshmem_direct_2->_first._code < oxshmem_direct_2->gate)
#define OXSHMEM_WORDS_ARE_OPEN OXSHMEM_IS_OPEN(_word_gate)
#define OXSHMEM_MAY_COPY(local)                                              \
    (__builtin_expect(OXSHMEM_IS_OPEN(_first._code_length), 1) ||            \
     (OXSHMEM_WORDS_ARE_OPEN && (uintptr_t)local >= oxshmem_direct_2->_data && \
      (uintptr_t)local < *oxshmem_direct_2->_data_end))

#define OXSHMEM_IS_IN_RANGE(number) \
    ((_offset = _address - _table->_ranges[number]._start) < _table->_ranges[number]._length)

/*
 * Where an aligned word of a PE is in this process, or null. A range ends on a page boundary.
 * Spaces beyond the first are left to the library: more code would slow loops on the heap.
 */
OXSHMEM_ALWAYS_INLINE char *oxshmem_mapped(const void *_word, size_t _size, int _pe) {
    const struct oxshmem_direct_1 *_table = &oxshmem_direct_2->_first;
    /* Null is in no range. This way a loop on one word has no branch for its alignment. */
    uintptr_t _address = (uintptr_t)_word % _size == 0 ? (uintptr_t)_word : 0, _offset;
    char *_mapped;
    if (__builtin_expect((unsigned)_pe >= _table->_npes, 0)) return 0;
    if (__builtin_expect(OXSHMEM_IS_IN_RANGE(0), 1)) {
        _mapped = _table->_mapped[(unsigned)_pe][0] + _offset;
    } else if (__builtin_expect(OXSHMEM_IS_IN_RANGE(1), 1)) {
        _mapped = _table->_mapped[(unsigned)_pe][1] + _offset;
    } else {
        uintptr_t _space = __atomic_load_n(&oxshmem_direct_2->_spaces[0], __ATOMIC_RELAXED);
        _offset = _address - (_space >> 28 << 12);
        _mapped = oxshmem_direct_2->_mapped_spaces[(unsigned)_pe][0];
        if (_offset >> 12 >= (_space & 0xfffffff) || !_mapped) return 0;
        _mapped += _offset;
    }
    if (!_mapped) __builtin_unreachable();
    return _mapped;
}

/*
 * If `when` holds and `_word` is mapped, runs `action` on that copy, `_there`. Otherwise it calls
 * the routine, through a hidden pointer so that the call is not this definition again.
 */
#define OXSHMEM_EITHER(name, T, _word, when, action, call)                                    \
    __typeof__(name) *_routine = name;                                                        \
    T *_there = 0;                                                                            \
    OXSHMEM_HIDE(_routine);                                                                   \
    OXSHMEM_COMPILER_FENCE;                                                                   \
    if (__builtin_expect((when) &&                                                            \
                             (_there = (T *)oxshmem_mapped(_word, sizeof(T), _pe)) != 0, 1)) { \
        action;                                                                               \
    } else {                                                                                  \
        call;                                                                                 \
    }                                                                                         \
    OXSHMEM_COMPILER_FENCE

/* The kinds of row that the families' headers use, with what is to be done to `_there`. */
#define OXSHMEM_INLINE_VOID(name, T, parameters, arguments, _word, when, action) \
    OXSHMEM_INLINE void name parameters {                                        \
        OXSHMEM_EITHER(name, T, _word, when, action, _routine arguments);        \
    }
#define OXSHMEM_INLINE_VALUE(name, T, parameters, arguments, _word, value)                   \
    OXSHMEM_INLINE T name parameters {                                                       \
        T _result;                                                                           \
        OXSHMEM_EITHER(name, T, _word, OXSHMEM_WORDS_ARE_OPEN, _result = value,              \
                       _result = _routine arguments);                                        \
        return _result;                                                                      \
    }

/* Hidden, or the compiler would warn of a short buffer that goes with a count that it never has. */
#define OXSHMEM_INLINE_COPY(name, E, T, COUNT, _word, _local, to, from, then)                 \
    OXSHMEM_INLINE_VOID(name, T, (E *_dest, const E *_source, size_t _nelems, int _pe),       \
                        (_dest, _source, _nelems, _pe), _word,                                \
                        _nelems == COUNT && OXSHMEM_MAY_COPY(_local), T _value;               \
                        OXSHMEM_HIDE(_local); __builtin_memcpy(&_value, from, sizeof(T));     \
                        __builtin_memcpy(to, &_value, sizeof(T)); then)
#define OXSHMEM_INLINE_COPIES(put, get, E, T, COUNT)                                \
    OXSHMEM_INLINE_COPY(put, E, T, COUNT, _dest, _source, _there, _source, (void)0) \
    OXSHMEM_INLINE_COPY(get, E, T, COUNT, _source, _dest, _dest, _there, OXSHMEM_ACQUIRE)

#define OXSHMEM_INLINE_RMA(A, N, T)                                                              \
    OXSHMEM_INLINE_VOID(shmem##N##_p, T, (T *_dest, T _value, int _pe), (_dest, _value, _pe),    \
                        _dest, OXSHMEM_WORDS_ARE_OPEN, *(volatile T *)_there = _value)           \
    OXSHMEM_INLINE_VALUE(shmem##N##_g, T, (const T *_source, int _pe), (_source, _pe), _source,  \
                         *(volatile T *)_there; OXSHMEM_ACQUIRE)                                 \
    OXSHMEM_INLINE_COPIES(shmem##N##_put, shmem##N##_get, T, T, 1)                               \
    OXSHMEM_INLINE_COPIES(shmem##N##_put_nbi, shmem##N##_get_nbi, T, T, 1)

#define OXSHMEM_INLINE_UPDATES(name, fetching_name, T, builtin)                                  \
    OXSHMEM_INLINE_VOID(name, T, (T *_dest, T _value, int _pe), (_dest, _value, _pe), _dest,     \
                        OXSHMEM_WORDS_ARE_OPEN, builtin(_there, _value, __ATOMIC_SEQ_CST))       \
    OXSHMEM_INLINE_VALUE(fetching_name, T, (T *_dest, T _value, int _pe), (_dest, _value, _pe),  \
                         _dest, builtin(_there, _value, __ATOMIC_SEQ_CST))

#define OXSHMEM_INLINE_AMOS(A, N, T)                                                             \
    OXSHMEM_INLINE_UPDATES(shmem##N##_atomic_add, shmem##N##_atomic_fetch_add, T,                \
                           __atomic_fetch_add)                                                   \
    OXSHMEM_INLINE_VOID(shmem##N##_atomic_inc, T, (T *_dest, int _pe), (_dest, _pe), _dest,      \
                        OXSHMEM_WORDS_ARE_OPEN, __atomic_fetch_add(_there, 1, __ATOMIC_SEQ_CST)) \
    OXSHMEM_INLINE_VALUE(shmem##N##_atomic_fetch_inc, T, (T *_dest, int _pe), (_dest, _pe),      \
                         _dest, __atomic_fetch_add(_there, 1, __ATOMIC_SEQ_CST))                 \
    OXSHMEM_INLINE_VALUE(shmem##N##_atomic_compare_swap, T,                                      \
                         (T *_dest, T _cond, T _value, int _pe), (_dest, _cond, _value, _pe),    \
                         _dest, __sync_val_compare_and_swap(_there, _cond, _value))

#define OXSHMEM_INLINE_BITWISE(A, N, T)                                                          \
    OXSHMEM_INLINE_UPDATES(shmem##N##_atomic_and, shmem##N##_atomic_fetch_and, T,                \
                           __atomic_fetch_and)                                                   \
    OXSHMEM_INLINE_UPDATES(shmem##N##_atomic_or, shmem##N##_atomic_fetch_or, T,                  \
                           __atomic_fetch_or)                                                    \
    OXSHMEM_INLINE_UPDATES(shmem##N##_atomic_xor, shmem##N##_atomic_fetch_xor, T,                \
                           __atomic_fetch_xor)

OXSHMEM_EXTENDED_TYPES(OXSHMEM_INLINE_RMA, )
OXSHMEM_INLINE_COPIES(shmem_putmem, shmem_getmem, void, uint64_t, 8)
OXSHMEM_INLINE_COPIES(shmem_putmem_nbi, shmem_getmem_nbi, void, uint64_t, 8)
OXSHMEM_AMO_TYPES(OXSHMEM_INLINE_AMOS, )
OXSHMEM_HOST_BITWISE_TYPES(OXSHMEM_INLINE_BITWISE, )

/* While this gate is open, the CPU's own stores are all that is outstanding. */
#define OXSHMEM_INLINE_ORDER(name, action)                                        \
    OXSHMEM_INLINE void name(void) {                                              \
        void (*_routine)(void) = name;                                            \
        OXSHMEM_HIDE(_routine);                                                   \
        OXSHMEM_COMPILER_FENCE;                                                   \
        if (__builtin_expect(OXSHMEM_IS_OPEN(_order_gate), 1)) action;            \
        else _routine();                                                          \
        OXSHMEM_COMPILER_FENCE;                                                   \
    }

OXSHMEM_INLINE_ORDER(shmem_fence, __atomic_thread_fence(__ATOMIC_RELEASE))
#ifdef __x86_64__
/* Cheaper than mfence, and on a word that nothing is about to load. */
#define OXSHMEM_FULL_FENCE "lock {orl $0, -64(%%rsp)|or dword ptr [rsp - 64], 0}"
OXSHMEM_INLINE_ORDER(shmem_quiet, __asm__ __volatile__(OXSHMEM_FULL_FENCE ::: "memory", "cc"))
#else
OXSHMEM_INLINE_ORDER(shmem_quiet, __atomic_thread_fence(__ATOMIC_SEQ_CST))
#endif

#ifdef __cplusplus
}
#endif
