/* Annotations for a C or C++ target, by which it declares a map and writes to it. An input is kept
 * if a value that it writes changes a key's aggregate, such as the largest value so far.
 *
 *     DSF_NEW(visited, 9 * 32, DSF_REDUCE_BIT_UNION, 0);
 *     DSF_BIT(visited, y * 32 + x, 1);
 *
 * wayfuzz-cc defines WAYFUZZ. Under any other compiler the macros compile to nothing, so they can stay
 * in production code. Only DSF_ASSUME then evaluates its argument. */
#ifndef WAYFUZZ_H
#define WAYFUZZ_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How each run's value is folded into a key's aggregate. */
enum wayfuzz_reducer {
    DSF_REDUCE_MAX,          /* The largest value. */
    DSF_REDUCE_MIN,          /* The smallest value. */
    DSF_REDUCE_LOG_BUCKET,   /* The set of powers of two that the values round down to. */
    DSF_REDUCE_BIT_UNION,    /* The bits that any value has had. */
    DSF_REDUCE_BIT_INTERSECT /* The bits that every value has had. */
};

typedef struct wayfuzz_map wayfuzz_map;

/* The runtime's functions are weak, so that a shared library links and loads in a program that has no
 * runtime. */
#ifdef WAYFUZZ
#define WAYFUZZ_API __attribute__((weak, visibility("default")))
#else
#define WAYFUZZ_API
#endif

/* Declares a map, or returns the one that already has this name. `first` is each key's aggregate before
 * any run, and `bits` is the size of a value: 8, 16, 32 or 64. */
WAYFUZZ_API wayfuzz_map *wayfuzz_map_new(const char *name, uint64_t keys, int reducer, uint64_t first, int bits);
/* These do what the macros DSF_MAX to DSF_DISCARD do, which are described below. */
WAYFUZZ_API void wayfuzz_map_max(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API void wayfuzz_map_min(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API void wayfuzz_map_bit(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API void wayfuzz_map_set(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API void wayfuzz_map_inc(wayfuzz_map *map, uint64_t key, uint64_t value);
WAYFUZZ_API uint64_t wayfuzz_map_get(wayfuzz_map *map, uint64_t key);
WAYFUZZ_API void wayfuzz_map_discard(wayfuzz_map *map);
/* These do what DSF_COST and DSF_LIMIT do. `resource` may be null. */
WAYFUZZ_API void wayfuzz_map_cost(wayfuzz_map *map, const char *resource);
WAYFUZZ_API void wayfuzz_map_limit(wayfuzz_map *map, uint64_t value);
/* Marks the run invalid unless `holds`, which it returns. */
WAYFUZZ_API int wayfuzz_assume(int holds);

#ifdef __cplusplus
}
#endif

#ifdef WAYFUZZ

/* Keeps a function from being instrumented, so that the branches in our headers do not count as the target's. */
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

/* Defines a constructor that declares the map, and stores it in the variable `name`. */
#define WAYFUZZ_FILL(name, keys, reducer, first, bits)                                               \
    WAYFUZZ_UNSEEN __attribute__((constructor(101))) static void wayfuzz_new_##name(void) {          \
        if (wayfuzz_map_new) name = wayfuzz_map_new(#name, keys, reducer, (uint64_t)(first), bits);  \
    }
/* Declares a map, like DSF_NEW, whose values have 8, 16, 32 or 64 bits. */
#define DSF_NEW_BITS(name, keys, reducer, first, bits) \
    static wayfuzz_map *name;                          \
    WAYFUZZ_FILL(name, keys, reducer, first, bits)     \
    struct wayfuzz_map
/* Defines a constructor that says more of a map. It runs after the one that declares the map. */
#define WAYFUZZ_RULE(rule, map, argument)                                                            \
    WAYFUZZ_UNSEEN __attribute__((constructor(102))) static void wayfuzz_##rule##_of_##map(void) {   \
        if (map && wayfuzz_map_##rule) wayfuzz_map_##rule(map, argument);                            \
    }                                                                                                \
    struct wayfuzz_map
#define WAYFUZZ_WRITE(how, map, key, value) wayfuzz_write(wayfuzz_map_##how, map, (uint64_t)(key), (uint64_t)(value))
/* Yields the value that this run has written at the key, or zero. */
#define DSF_GET(map, key) ((map) ? wayfuzz_map_get(map, (uint64_t)(key)) : 0)
/* Clears all that this run has written to the map. */
#define DSF_DISCARD(map) ((map) ? wayfuzz_map_discard(map) : (void)0)
/* Marks the run invalid unless the condition holds, and yields the condition. */
#define DSF_ASSUME(condition) wayfuzz_check(!!(condition))

#else

#define DSF_NEW_BITS(name, keys, reducer, first, bits) struct wayfuzz_map
#define WAYFUZZ_RULE(rule, map, argument) struct wayfuzz_map
#define WAYFUZZ_WRITE(how, map, key, value) ((void)sizeof((key) + 0), (void)sizeof((value) + 0))
#define DSF_GET(map, key) ((void)sizeof((key) + 0), (uint64_t)0)
#define DSF_DISCARD(map) ((void)0)
static __inline__ int wayfuzz_check(int holds) { return holds; }
#define DSF_ASSUME(condition) wayfuzz_check(!!(condition))

#endif

/* Declares a map of 64-bit values, at file scope. A key of `keys` or more wraps round. */
#define DSF_NEW(name, keys, reducer, first) DSF_NEW_BITS(name, keys, reducer, first, 64)
/* Declares, at file scope, that a map counts a cost, so that inputs are sought for which it outgrows their size.
 * DSF_COST(map, name) gives the cost a name, and with DSF_COST(map) it has the map's. */
#define DSF_COST(...) WAYFUZZ_COST(__VA_ARGS__, , unused)
#define WAYFUZZ_COST(map, name, ...) WAYFUZZ_RULE(cost, map, #name)
/* Declares, at file scope, that a run which takes one of the map's keys past the value is a finding. */
#define DSF_LIMIT(map, value) WAYFUZZ_RULE(limit, map, (uint64_t)(value))
/* Keeps the largest value that this run writes at the key. */
#define DSF_MAX(map, key, value) WAYFUZZ_WRITE(max, map, key, value)
/* Keeps the smallest value that this run writes at the key. */
#define DSF_MIN(map, key, value) WAYFUZZ_WRITE(min, map, key, value)
/* Sets the value's bits at the key. */
#define DSF_BIT(map, key, value) WAYFUZZ_WRITE(bit, map, key, value)
/* Keeps the last value that this run writes at the key. */
#define DSF_SET(map, key, value) WAYFUZZ_WRITE(set, map, key, value)
/* DSF_INC(map, key, amount) adds to the value at the key, and DSF_INC(map, key) adds one. */
#define DSF_INC(...) WAYFUZZ_INC(__VA_ARGS__, 1, unused)
#define WAYFUZZ_INC(map, key, amount, ...) WAYFUZZ_WRITE(inc, map, key, amount)

#endif
