/* FuzzFactory's annotations, implemented with <wayfuzz.h>. Keys and values have 32 bits, as in FuzzFactory. */
#ifndef WAYFUZZ_WAYPOINTS_H
#define WAYFUZZ_WAYPOINTS_H

#include <wayfuzz.h>

/* Targets written for FuzzFactory use these names without defining them. */
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;

typedef wayfuzz_map *dsf_t;

enum fuzzfactory_reducer {
    FUZZFACTORY_REDUCER_MAX = DSF_REDUCE_MAX,
    FUZZFACTORY_REDUCER_MIN = DSF_REDUCE_MIN,
    FUZZFACTORY_REDUCER_LOG_BUCKET = DSF_REDUCE_LOG_BUCKET,
    FUZZFACTORY_REDUCER_BIT_UNION = DSF_REDUCE_BIT_UNION,
    FUZZFACTORY_REDUCER_BIT_INTERSECT = DSF_REDUCE_BIT_INTERSECT
};

#ifdef WAYFUZZ
/* Declares a map. The variable is not static, because other files use it through `extern dsf_t name`. */
#define FUZZFACTORY_DSF_NEW(name, size, reducer, initial) \
    dsf_t name;                                           \
    WAYFUZZ_FILL(name, (u32)(size), reducer, (u32)(initial), 32)
#else
#define FUZZFACTORY_DSF_NEW(name, size, reducer, initial)
#endif

#define FUZZFACTORY_DSF_MAX(map, key, value) DSF_MAX(map, (u32)(key), (u32)(value))
#define FUZZFACTORY_DSF_BIT(map, key, value) DSF_BIT(map, (u32)(key), (u32)(value))
#define FUZZFACTORY_DSF_SET(map, key, value) DSF_SET(map, (u32)(key), (u32)(value))
#define FUZZFACTORY_DSF_INC(map, key, value) DSF_INC(map, (u32)(key), (u32)(value))

#endif
