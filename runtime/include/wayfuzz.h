/* Annotations for a target, in C and C++: declare a map, and write to it.
 *
 *     DSF_NEW(visited, 9 * 32, DSF_REDUCE_BIT_UNION, 0);
 *     DSF_BIT(visited, y * 32 + x, 1);
 *
 * wayfuzz-cc defines WAYFUZZ. Without it the macros compile to nothing and evaluate no argument
 * but DSF_ASSUME's, so they can stay in production code. */
#ifndef WAYFUZZ_H
#define WAYFUZZ_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum wayfuzz_reducer {
    DSF_REDUCE_MAX,
    DSF_REDUCE_MIN,
    DSF_REDUCE_LOG_BUCKET,
    DSF_REDUCE_BIT_UNION,
    DSF_REDUCE_BIT_INTERSECT
};

typedef struct wayfuzz_map wayfuzz_map;

/* Weak, so that a shared library links and loads in a program that has no runtime. */
#ifdef WAYFUZZ
#define WAYFUZZ_API __attribute__((weak, visibility("default")))
#else
#define WAYFUZZ_API
#endif

/* One name is one map. `bits` is 8, 16, 32 or 64. */
WAYFUZZ_API wayfuzz_map *wayfuzz_map_new(const char *name, uint64_t keys, int reducer, uint64_t first, int bits);
WAYFUZZ_API void wayfuzz_map_max(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API void wayfuzz_map_min(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API void wayfuzz_map_bit(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API void wayfuzz_map_set(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API void wayfuzz_map_inc(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API uint64_t wayfuzz_map_get(wayfuzz_map *map, uint64_t key);
WAYFUZZ_API void wayfuzz_map_discard(wayfuzz_map *map);
/* Marks the run invalid unless `holds`, which it returns. */
WAYFUZZ_API int wayfuzz_assume(int holds);

#ifdef __cplusplus
}
#endif

#ifdef WAYFUZZ

/* The pass leaves such a function alone, so that our own checks are no sites. */
#ifdef __clang__
#define WAYFUZZ_UNSEEN __attribute__((noinline, no_sanitize("coverage"), disable_sanitizer_instrumentation))
#else
#define WAYFUZZ_UNSEEN
#endif

typedef void wayfuzz_map_operation(wayfuzz_map *, uint64_t, uint64_t);

WAYFUZZ_UNSEEN __attribute__((unused)) static void wayfuzz_write(wayfuzz_map_operation *operation, wayfuzz_map *map,
                                                                 uint64_t key, uint64_t value) {
    if (map) operation(map, key, value);
}

WAYFUZZ_UNSEEN __attribute__((unused)) static int wayfuzz_check(int holds) {
    return wayfuzz_assume ? wayfuzz_assume(holds) : holds;
}

#define WAYFUZZ_FILL(name, keys, reducer, first, bits)                                               \
    WAYFUZZ_UNSEEN __attribute__((constructor(101))) static void wayfuzz_new_##name(void) {          \
        if (wayfuzz_map_new) name = wayfuzz_map_new(#name, keys, reducer, (uint64_t)(first), bits);  \
    }
#define DSF_NEW_BITS(name, keys, reducer, first, bits) \
    static wayfuzz_map *name;                          \
    WAYFUZZ_FILL(name, keys, reducer, first, bits)     \
    struct wayfuzz_map
#define WAYFUZZ_WRITE(how, map, key, value) wayfuzz_write(wayfuzz_map_##how, map, (uint64_t)(key), (uint64_t)(value))
#define DSF_GET(map, key) ((map) ? wayfuzz_map_get(map, (uint64_t)(key)) : 0)
#define DSF_DISCARD(map) ((map) ? wayfuzz_map_discard(map) : (void)0)
#define DSF_ASSUME(condition) wayfuzz_check(!!(condition))

#else

#define DSF_NEW_BITS(name, keys, reducer, first, bits) struct wayfuzz_map
#define WAYFUZZ_WRITE(how, map, key, value) ((void)sizeof((key) + 0), (void)sizeof((value) + 0))
#define DSF_GET(map, key) ((void)sizeof((key) + 0), (uint64_t)0)
#define DSF_DISCARD(map) ((void)0)
static __inline__ int wayfuzz_check(int holds) { return holds; }
#define DSF_ASSUME(condition) wayfuzz_check(!!(condition))

#endif

#define DSF_NEW(name, keys, reducer, first) DSF_NEW_BITS(name, keys, reducer, first, 64)
#define DSF_MAX(map, key, value) WAYFUZZ_WRITE(max, map, key, value)
#define DSF_MIN(map, key, value) WAYFUZZ_WRITE(min, map, key, value)
#define DSF_BIT(map, key, value) WAYFUZZ_WRITE(bit, map, key, value)
#define DSF_SET(map, key, value) WAYFUZZ_WRITE(set, map, key, value)
/* DSF_INC(map, key) adds one. */
#define DSF_INC(...) WAYFUZZ_INC(__VA_ARGS__, 1, unused)
#define WAYFUZZ_INC(map, key, amount, ...) WAYFUZZ_WRITE(inc, map, key, amount)

#endif
