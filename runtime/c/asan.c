/* Uses what only ASan has: its shadow memory, its fake stack, and the calls by which a target reports a bad access. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WEAK __attribute__((weak))

/* Where ASan's shadow lies on x86-64 Linux. A byte of it describes `GRANULE` bytes of memory. It is zero if all of
 * them may be used, the number that may if only the first few, and otherwise negative. */
#define SHADOW_OFFSET UINT64_C(0x7fff8000)
#define GRANULE 8
#define MEMORY_END (UINT64_C(1) << 47)

WEAK extern int __asan_option_detect_stack_use_after_return;
WEAK void *__asan_region_is_poisoned(const void *start, size_t bytes);
bool wayfuzz_wants_survival(void);
void wayfuzz_survive_bad_access(const char *error, const char *access);

bool wayfuzz_has_fake_stack(void) {
    return &__asan_option_detect_stack_use_after_return && __asan_option_detect_stack_use_after_return;
}

/* A function reads this variable on entry, so it may change between runs. */
void wayfuzz_use_fake_stack(bool is_used) { __asan_option_detect_stack_use_after_return = is_used; }

static const int8_t *shadow_of(uintptr_t address) { return (const int8_t *)(address / GRANULE + SHADOW_OFFSET); }

/* Returns the first address from `start` on that may not be used, or `limit` if there is none before it. */
uintptr_t wayfuzz_object_end(uintptr_t start, uintptr_t limit) {
    if (!&__asan_option_detect_stack_use_after_return) return limit;
    uintptr_t shadowed_end = start < SHADOW_OFFSET ? SHADOW_OFFSET : MEMORY_END;
    for (uintptr_t at = start & -GRANULE; at < limit && at < shadowed_end; at += sizeof(uint64_t) * GRANULE) {
        uint64_t word;
        __builtin_memcpy(&word, shadow_of(at), sizeof word);
        if (!word) continue;
        at += __builtin_ctzll(word) / 8 * GRANULE;
        if (*shadow_of(at) > 0) at += *shadow_of(at);
        return at < start ? start : at < limit ? at : limit;
    }
    return limit;
}

/* Only a program is linked with the wrappers below. */
#ifndef WAYFUZZ_SHARED_LIBRARY
/* Returns the name that ASan would give a bad access, if it is one of the common ones. */
static const char *error_at(uintptr_t address, size_t bytes) {
    const int8_t *shadow = shadow_of(address);
    if (*shadow == 0 && bytes > GRANULE) shadow++;
    if (*shadow > 0) shadow++;
    switch ((uint8_t)*shadow) {
    case 0xfa: return "heap-buffer-overflow";
    case 0xfd: return "heap-use-after-free";
    case 0xf9: return "global-buffer-overflow";
    case 0xf1: return "stack-buffer-underflow";
    case 0xf2:
    case 0xf3: return "stack-buffer-overflow";
    case 0xf8: return "stack-use-after-scope";
    default: return NULL;
    }
}

/* wayfuzz-cc links with `--wrap` for these functions of ASan's. Ours goes on to ASan's by a jump, so that the report
 * is as it would have been. Its first name is the one in a disassembly, where OSS-Fuzz counts calls of `__asan`. */
#define WRAP_REPORT(kind, bytes, access)                                                          \
    WEAK void __real___asan_report_##kind##bytes(uintptr_t address);                              \
    void __asan_failed_##kind##bytes(uintptr_t address) {                                         \
        wayfuzz_survive_bad_access(error_at(address, bytes), access);                             \
        __attribute__((musttail)) return __real___asan_report_##kind##bytes(address);             \
    }                                                                                             \
    __attribute__((alias("__asan_failed_" #kind #bytes))) void __wrap___asan_report_##kind##bytes(uintptr_t);
#define WRAP_REPORTS(bytes) WRAP_REPORT(load, bytes, "read") WRAP_REPORT(store, bytes, "write")

WRAP_REPORTS(1)
WRAP_REPORTS(2)
WRAP_REPORTS(4)
WRAP_REPORTS(8)
WRAP_REPORTS(16)

/* Leaves the run if ASan would refuse a range for one of the common errors. Returns whether ASan would allow it. */
static bool check_range(const void *start, size_t bytes, const char *access) {
    uintptr_t end = (uintptr_t)start + bytes;
    if (end < (uintptr_t)start) {
        wayfuzz_survive_bad_access("negative-size-param", NULL);
        return false;
    }
    /* The call is indirect for the reason that sanitizers.c gives. */
    __typeof__(__asan_region_is_poisoned) *volatile first_poisoned = __asan_region_is_poisoned;
    uintptr_t bad = (uintptr_t)first_poisoned(start, bytes);
    if (bad && end < MEMORY_END) wayfuzz_survive_bad_access(error_at(bad, 1), access);
    return !bad;
}

static bool overlap(const char *a, const char *b, size_t bytes) { return (size_t)(a > b ? a - b : b - a) < bytes; }

/* ASan reports an error in one of these functions from inside it, with locks held. So while crashes are survived, the
 * ranges are checked here first, in ASan's order. */
#define WRAP_BLOCK_CALL(name, second, checks)                                                     \
    WEAK void *__real___asan_##name(void *to, second from, size_t bytes);                         \
    void *__asan_checked_##name(void *to, second from, size_t bytes) {                            \
        if (wayfuzz_wants_survival() && (checks)) check_range(to, bytes, "write");                \
        __attribute__((musttail)) return __real___asan_##name(to, from, bytes);                   \
    }                                                                                             \
    __attribute__((alias("__asan_checked_" #name))) void *__wrap___asan_##name(void *, second, size_t);

WRAP_BLOCK_CALL(memcpy, const void *, !overlap(to, from, bytes) && check_range(from, bytes, "read"))
WRAP_BLOCK_CALL(memmove, const void *, check_range(from, bytes, "read"))
WRAP_BLOCK_CALL(memset, int, true)
#endif
