/* Generators, in C and C++: draw typed choices from the input, so that any bytes give a well-formed value.
 *
 *     static void list(dsf_gen *gen) {
 *         DSF_GEN_PART(gen, "list") {
 *             put("[");
 *             while (dsf_gen_more(gen)) dsf_gen_bool(gen) ? list(gen) : put_number(dsf_gen_range(gen, -9, 9));
 *             put("]");
 *         }
 *     }
 *
 * Once the input is used up each choice is its first: false, zero, the lowest. Those must let the value end.
 * Any compiler builds this header, and the same bytes then give the same value. */
#ifndef WAYFUZZ_GEN_H
#define WAYFUZZ_GEN_H

#include <stdbool.h>
#include <wayfuzz.h>

typedef struct dsf_gen {
    const uint8_t *data;
    size_t size, at;
    bool is_guided;
} dsf_gen;

/* Pass the whole input, once in a run. */
#define dsf_gen_start(data, size) wayfuzz_gen_begin(data, size)
/* From `low` to `high`, both included. */
#define dsf_gen_range(gen, low, high) wayfuzz_gen_between(gen, low, high, WAYFUZZ_GEN_SITE)
/* From zero to one less than `count`. */
#define dsf_gen_pick(gen, count) ((size_t)dsf_gen_range(gen, 0, (int64_t)(count) - 1))
#define dsf_gen_one_of(gen, array) ((array)[dsf_gen_pick(gen, sizeof(array) / sizeof *(array))])
#define dsf_gen_bool(gen) (wayfuzz_gen_take(gen, 0, 1, WAYFUZZ_GEN_PLAIN, WAYFUZZ_GEN_SITE) != 0)
/* From zero to `most`: the number of parts, or of bytes, that follow. */
#define dsf_gen_length(gen, most) ((size_t)wayfuzz_gen_take(gen, 0, most, WAYFUZZ_GEN_LENGTH, WAYFUZZ_GEN_SITE))
/* The condition of a loop over a list that has no limit. */
#define dsf_gen_more(gen) (wayfuzz_gen_take(gen, 0, 2, WAYFUZZ_GEN_MORE, WAYFUZZ_GEN_SITE) != 0)
#define dsf_gen_bytes(gen, to, count) wayfuzz_gen_fill(gen, to, count, WAYFUZZ_GEN_SITE)
/* Gives the value, or its next piece, for findings to show. */
#define dsf_gen_show(gen, text, size) wayfuzz_gen_tell(gen, text, size)
/* The next statement is a part, which may take the place of any other with its name. `return` may leave it. */
#define DSF_GEN_PART(gen, name) WAYFUZZ_GEN_PART_AT(gen, name, __COUNTER__)

#define WAYFUZZ_GEN_PART_AT(gen, name, number) WAYFUZZ_GEN_PART(gen, name, number)
#define WAYFUZZ_GEN_PART(gen, name, number)                                                                \
    for (dsf_gen *wayfuzz_part_##number __attribute__((cleanup(wayfuzz_gen_close))) = wayfuzz_gen_open(gen, name), \
                 *wayfuzz_once_##number = wayfuzz_part_##number;                                           \
         wayfuzz_once_##number; wayfuzz_once_##number = 0)
#define WAYFUZZ_GEN_SITE (__LINE__ * 256u + __COUNTER__)

enum { WAYFUZZ_GEN_PLAIN, WAYFUZZ_GEN_LENGTH, WAYFUZZ_GEN_MORE };

#ifdef WAYFUZZ
#ifdef __cplusplus
extern "C" {
#endif
WAYFUZZ_API bool wayfuzz_gen_start(size_t size);
WAYFUZZ_API uint64_t wayfuzz_gen_choose(dsf_gen *, size_t start, uint64_t value, uint64_t last, uint32_t kind,
                                        uint32_t site, int64_t low);
WAYFUZZ_API void wayfuzz_gen_enter(dsf_gen *, const char *name);
WAYFUZZ_API void wayfuzz_gen_leave(dsf_gen *);
WAYFUZZ_API void wayfuzz_gen_show(const void *text, size_t size);
#ifdef __cplusplus
}
#endif
#define WAYFUZZ_GEN_FUNCTION WAYFUZZ_UNSEEN __attribute__((unused)) static
#define WAYFUZZ_GEN_IF(condition, statement) \
    if (condition) statement
#else
#define WAYFUZZ_GEN_FUNCTION __attribute__((unused)) static
#define WAYFUZZ_GEN_IF(condition, statement) (void)0
#endif

WAYFUZZ_GEN_FUNCTION dsf_gen wayfuzz_gen_begin(const void *data, size_t size) {
    dsf_gen gen = {(const uint8_t *)data, size, 0, false};
    WAYFUZZ_GEN_IF(wayfuzz_gen_start, gen.is_guided = wayfuzz_gen_start(size));
    return gen;
}

/* A choice takes as many bytes as its last value has, the lowest first. `low` is only for showing it. */
WAYFUZZ_GEN_FUNCTION uint64_t wayfuzz_gen_take(dsf_gen *gen, int64_t low, uint64_t last, uint32_t kind, uint32_t site) {
    size_t start = gen->at, width = 0;
    uint64_t value = 0;
    (void)low, (void)kind, (void)site;
    if (last == 0) return 0;
    while (width < 8 && last >> 8 * width) width++;
    gen->at = width <= gen->size - start ? start + width : gen->size;
    if (gen->at - start == width)
        while (width--) value = value << 8 | gen->data[start + width];
    if (value > last) value %= last + 1;
    WAYFUZZ_GEN_IF(gen->is_guided, value = wayfuzz_gen_choose(gen, start, value, last, kind, site, low));
    return value;
}

WAYFUZZ_GEN_FUNCTION int64_t wayfuzz_gen_between(dsf_gen *gen, int64_t low, int64_t high, uint32_t site) {
    uint64_t last = high > low ? (uint64_t)high - (uint64_t)low : 0;
    return (int64_t)((uint64_t)low + wayfuzz_gen_take(gen, low, last, WAYFUZZ_GEN_PLAIN, site));
}

WAYFUZZ_GEN_FUNCTION void wayfuzz_gen_fill(dsf_gen *gen, void *to, size_t count, uint32_t site) {
    for (size_t i = 0; i < count; i++) ((uint8_t *)to)[i] = (uint8_t)wayfuzz_gen_take(gen, 0, 255, WAYFUZZ_GEN_PLAIN, site);
}

WAYFUZZ_GEN_FUNCTION void wayfuzz_gen_tell(dsf_gen *gen, const void *text, size_t size) {
    (void)gen, (void)text, (void)size;
    WAYFUZZ_GEN_IF(gen->is_guided, wayfuzz_gen_show(text, size));
}

WAYFUZZ_GEN_FUNCTION dsf_gen *wayfuzz_gen_open(dsf_gen *gen, const char *name) {
    (void)name;
    WAYFUZZ_GEN_IF(gen->is_guided, wayfuzz_gen_enter(gen, name));
    return gen;
}

WAYFUZZ_GEN_FUNCTION void wayfuzz_gen_close(dsf_gen **gen) {
    (void)gen;
    WAYFUZZ_GEN_IF((*gen)->is_guided, wayfuzz_gen_leave(*gen));
}

#endif
