/* IJON's annotations, for targets that were written for IJON or for its port to AFL++.
 *
 * IJON's compilers include their header in every file, and wayfuzz-cc does the same with this one.
 * It therefore includes no other header, and adds no code to a file that does not use it. */
#if !defined(WAYFUZZ_IJON_H) && !defined(__ASSEMBLER__)
#define WAYFUZZ_IJON_H

#ifndef _USE_IJON
#define _USE_IJON 1
#endif

typedef __UINT8_TYPE__ ijon_u8_t;
typedef __UINT16_TYPE__ ijon_u16_t;
typedef __UINT32_TYPE__ ijon_u32_t;
typedef __UINT64_TYPE__ ijon_u64_t;
typedef __SIZE_TYPE__ ijon_size_t;

#ifdef __cplusplus
extern "C" {
#endif

/* What an annotation asks the runtime to do. runtime/src/ijon.rs has the same numbers. */
enum wayfuzz_ijon_action {
    WAYFUZZ_IJON_SET,
    WAYFUZZ_IJON_INC,
    WAYFUZZ_IJON_MAX,
    WAYFUZZ_IJON_MIN,
    WAYFUZZ_IJON_XOR_STATE,
    WAYFUZZ_IJON_PUSH_STATE,
    WAYFUZZ_IJON_RESET_STATE,
    WAYFUZZ_IJON_FEEDBACK
};

__attribute__((weak, visibility("default"))) void wayfuzz_ijon_start(void);
__attribute__((weak, visibility("default"))) void wayfuzz_ijon_act(int action, ijon_u32_t key, ijon_u64_t value);
__attribute__((weak, visibility("default"))) ijon_u32_t wayfuzz_ijon_hash_stack(void);

#define WAYFUZZ_IJON_HELPER __attribute__((noinline, no_sanitize("coverage", "integer"))) static __inline__

WAYFUZZ_IJON_HELPER void wayfuzz_ijon_declare(void) {
    if (wayfuzz_ijon_start) wayfuzz_ijon_start();
}

WAYFUZZ_IJON_HELPER void wayfuzz_ijon(int action, ijon_u32_t key, ijon_u64_t value) {
    /* This registers a constructor, but only in the files that use this function. */
    static void (*declare)(void) __attribute__((used, section(".init_array.00101"))) = wayfuzz_ijon_declare;
    if (wayfuzz_ijon_act) wayfuzz_ijon_act(action, key, value);
}

WAYFUZZ_IJON_HELPER void ijon_map_set(ijon_u32_t key) { wayfuzz_ijon(WAYFUZZ_IJON_SET, key, 1); }
WAYFUZZ_IJON_HELPER void ijon_map_inc(ijon_u32_t key) { wayfuzz_ijon(WAYFUZZ_IJON_INC, key, 1); }
WAYFUZZ_IJON_HELPER void ijon_max(ijon_u32_t key, ijon_u64_t value) { wayfuzz_ijon(WAYFUZZ_IJON_MAX, key, value); }
WAYFUZZ_IJON_HELPER void ijon_min(ijon_u32_t key, ijon_u64_t value) { wayfuzz_ijon(WAYFUZZ_IJON_MIN, key, value); }
WAYFUZZ_IJON_HELPER void ijon_xor_state(ijon_u32_t bits) { wayfuzz_ijon(WAYFUZZ_IJON_XOR_STATE, bits, 0); }
WAYFUZZ_IJON_HELPER void ijon_push_state(ijon_u32_t byte) { wayfuzz_ijon(WAYFUZZ_IJON_PUSH_STATE, byte, 0); }
WAYFUZZ_IJON_HELPER void ijon_reset_state(void) { wayfuzz_ijon(WAYFUZZ_IJON_RESET_STATE, 0, 0); }
WAYFUZZ_IJON_HELPER void ijon_enable_feedback(void) { wayfuzz_ijon(WAYFUZZ_IJON_FEEDBACK, 1, 0); }
WAYFUZZ_IJON_HELPER void ijon_disable_feedback(void) { wayfuzz_ijon(WAYFUZZ_IJON_FEEDBACK, 0, 0); }
WAYFUZZ_IJON_HELPER void ijon_set(ijon_u32_t key, ijon_u32_t value) { ijon_map_set(key ^ value); }
WAYFUZZ_IJON_HELPER void ijon_inc(ijon_u32_t key, ijon_u32_t value) { ijon_map_inc(key ^ value); }

/* Rewards a larger value until it has reached the limit. */
WAYFUZZ_IJON_HELPER void ijon_max_until(ijon_u32_t key, ijon_u64_t value, ijon_u64_t limit) {
    ijon_max(key, value < limit ? value : limit);
}

WAYFUZZ_IJON_HELPER ijon_u32_t ijon_hashstack(void) { return wayfuzz_ijon_hash_stack ? wayfuzz_ijon_hash_stack() : 0; }
WAYFUZZ_IJON_HELPER ijon_u32_t ijon_hashstack_backtrace(void) { return ijon_hashstack(); }

/* Hashes a word with the finaliser of SplitMix64. */
WAYFUZZ_IJON_HELPER ijon_u64_t ijon_simple_hash(ijon_u64_t word) {
    word ^= word >> 30;
    word *= 0xbf58476d1ce4e5b9u;
    word ^= word >> 27;
    word *= 0x94d049bb133111ebu;
    return word ^ word >> 31;
}

WAYFUZZ_IJON_HELPER ijon_u32_t ijon_hashint(ijon_u32_t hash, ijon_u32_t value) {
    return (ijon_u32_t)ijon_simple_hash((ijon_u64_t)hash << 32 | value);
}

WAYFUZZ_IJON_HELPER ijon_u32_t ijon_hashmem(ijon_u32_t hash, const void *bytes, ijon_size_t length) {
    const char *next = (const char *)bytes;
    hash = ijon_hashint(hash, (ijon_u32_t)length);
    for (; length; length--) hash = ijon_hashint(hash, (ijon_u32_t)*next++);
    return hash;
}

WAYFUZZ_IJON_HELPER ijon_u32_t ijon_hashstr(ijon_u32_t hash, const void *text) {
    return ijon_hashmem(hash, text, __builtin_strlen((const char *)text));
}

/* Rewards each new action, separately in each state. */
WAYFUZZ_IJON_HELPER void afl_state_action(ijon_u32_t action) { ijon_map_set(ijon_hashstr(action, "action")); }

/* Tells AFL++ which bytes of the input to mutate most. wayfuzz takes no such hint. */
WAYFUZZ_IJON_HELPER void afl_state_hot(ijon_u32_t offset, ijon_u32_t length) {
    (void)offset;
    (void)length;
}

/* Despite their names, this function and the next return the length of the common prefix. */
WAYFUZZ_IJON_HELPER ijon_u32_t ijon_memdist(const void *a, const void *b, ijon_size_t length) {
    ijon_u32_t shared = 0;
    while (shared < length && ((const char *)a)[shared] == ((const char *)b)[shared]) shared++;
    return shared;
}

WAYFUZZ_IJON_HELPER ijon_u32_t ijon_strdist(const void *a, const void *b) {
    return ijon_memdist(a, b, __builtin_strlen((const char *)a));
}

/* Returns a key for a place in the source. It runs at each annotation, so the file's name gets a cheap hash. */
WAYFUZZ_IJON_HELPER ijon_u32_t wayfuzz_ijon_place(ijon_u32_t line, const char *file) {
    ijon_u32_t hash = 0;
    while (*file) hash = 33 * hash + (ijon_u8_t)*file++;
    return ijon_hashint(hash, line);
}

/* Combines the values of an IJON_MAX or IJON_MIN, of which AFL++ allows several. Each counts 31 times
 * as much as the next, and a zero ends them. */
WAYFUZZ_IJON_HELPER ijon_u64_t wayfuzz_ijon_fold(ijon_u64_t a, ijon_u64_t b, ijon_u64_t c, ijon_u64_t d) {
    return !b ? a : wayfuzz_ijon_fold(31 * a + b, c, d, 0);
}

#ifdef __cplusplus
}
#endif

#define WAYFUZZ_IJON_HERE wayfuzz_ijon_place(__LINE__, __FILE_NAME__)
#define WAYFUZZ_IJON_FOLD(a, b, c, d, ...) \
    wayfuzz_ijon_fold((ijon_u64_t)(a), (ijon_u64_t)(b), (ijon_u64_t)(c), (ijon_u64_t)(d))

#define IJON_SET(x) ijon_map_set(WAYFUZZ_IJON_HERE ^ (ijon_u32_t)(x))
#define IJON_INC(x) ijon_map_inc(WAYFUZZ_IJON_HERE ^ (ijon_u32_t)(x))
#define IJON_MAX(...) ijon_max(WAYFUZZ_IJON_HERE, WAYFUZZ_IJON_FOLD(__VA_ARGS__, 0, 0, 0, 0))
#define IJON_MIN(...) ijon_min(WAYFUZZ_IJON_HERE, WAYFUZZ_IJON_FOLD(__VA_ARGS__, 0, 0, 0, 0))
#define IJON_CMP(x, y) IJON_INC(__builtin_popcountll((ijon_u64_t)((x) ^ (y)) & WAYFUZZ_IJON_MASK((x) ^ (y))))
#define WAYFUZZ_IJON_MASK(x) (~(ijon_u64_t)0 >> (64 - 8 * sizeof(x)))
#define IJON_DIST(x, y) IJON_MIN((x) < (y) ? (ijon_u64_t)(y) - (ijon_u64_t)(x) : (ijon_u64_t)(x) - (ijon_u64_t)(y))
#define IJON_STRDIST(x, y) IJON_SET(ijon_hashint(ijon_hashstack(), ijon_strdist(x, y)))
#define IJON_BITS(x) IJON_SET((x) ? __builtin_clz((ijon_u32_t)(x) | 1) : 0)
#define IJON_STATE(x) ijon_xor_state((ijon_u32_t)(x))
#define IJON_MAX_AT(key, x) ijon_max(key, (ijon_u64_t)(x))
#define IJON_MIN_AT(key, x) ijon_min(key, (ijon_u64_t)(x))
#define IJON_MAX_UNTIL_AT(key, x, limit) ijon_max_until(key, (ijon_u64_t)(x), (ijon_u64_t)(limit))
#define IJON_MAX_UNTIL(x, limit) IJON_MAX_UNTIL_AT(WAYFUZZ_IJON_HERE, x, limit)
#define ijon_max_variadic(key, ...) ijon_max(key, WAYFUZZ_IJON_FOLD(__VA_ARGS__, 0, 0, 0, 0))
#define ijon_min_variadic(key, ...) ijon_min(key, WAYFUZZ_IJON_FOLD(__VA_ARGS__, 0, 0, 0, 0))
#define AFL_STATE_ACTION(action) afl_state_action((ijon_u32_t)(action))
#define AFL_HOT_REGION(offset, length) afl_state_hot((ijon_u32_t)(offset), (ijon_u32_t)(length))
#define IJON_STACK_MAX(x) IJON_MAX_AT(WAYFUZZ_IJON_HERE ^ ijon_hashstack(), x)
#define IJON_STACK_MIN(x) IJON_MIN_AT(WAYFUZZ_IJON_HERE ^ ijon_hashstack(), x)
#define IJON_CTX(x)                              \
    __extension__({                              \
        ijon_xor_state(WAYFUZZ_IJON_HERE);       \
        __typeof__(x) wayfuzz_ijon_result = (x); \
        ijon_xor_state(WAYFUZZ_IJON_HERE);       \
        wayfuzz_ijon_result;                     \
    })

#endif
