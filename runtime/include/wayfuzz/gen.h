/* Generators for C and C++. A generator reads the input as a series of typed choices, and builds a
 * value from them, so that any bytes give a well-formed value.
 *
 *     static void list(dsf_gen *gen) {
 *         DSF_GEN_PART(gen, "list") {
 *             put("[");
 *             while (dsf_gen_more(gen)) dsf_gen_bool(gen) ? list(gen) : put_number(dsf_gen_range(gen, -9, 9));
 *             put("]");
 *         }
 *     }
 *
 * Once the input is used up, every choice takes its lowest value: false, zero, or the bottom of its
 * range. The generator must come to an end when it gets only those.
 *
 * Any compiler builds this header, and the same bytes then give the same value. */
#ifndef WAYFUZZ_GEN_H
#define WAYFUZZ_GEN_H

#include <stdbool.h>
#include <wayfuzz.h>

/* The state of a generator. `at` is the offset of the next byte, and `is_guided` is set if the runtime
 * wants to hear of each choice. */
typedef struct dsf_gen {
    const uint8_t *data;
    size_t size, at;
    bool is_guided;
} dsf_gen;

/* Returns a generator. Call it once in a run, with the whole input. */
#define dsf_gen_start(data, size) wayfuzz_gen_begin(data, size)
/* Chooses an integer from `low` to `high`, both included. */
#define dsf_gen_range(gen, low, high) wayfuzz_gen_between(gen, low, high, WAYFUZZ_GEN_SITE)
/* Chooses an index from zero to one less than `count`. */
#define dsf_gen_pick(gen, count) ((size_t)dsf_gen_range(gen, 0, (int64_t)(count) - 1))
/* Chooses an element of an array. */
#define dsf_gen_one_of(gen, array) ((array)[dsf_gen_pick(gen, sizeof(array) / sizeof *(array))])
/* Chooses true or false. */
#define dsf_gen_bool(gen) (wayfuzz_gen_take(gen, 0, 1, WAYFUZZ_GEN_PLAIN, WAYFUZZ_GEN_SITE) != 0)
/* Chooses the number of parts or bytes that follow, from zero to `most`. */
#define dsf_gen_length(gen, most) ((size_t)wayfuzz_gen_take(gen, 0, most, WAYFUZZ_GEN_LENGTH, WAYFUZZ_GEN_SITE))
/* Chooses whether a list goes on. Use it as the condition of the loop for a list with no limit. */
#define dsf_gen_more(gen) (wayfuzz_gen_take(gen, 0, 2, WAYFUZZ_GEN_MORE, WAYFUZZ_GEN_SITE) != 0)
/* Chooses `count` bytes, and writes them at `to`. */
#define dsf_gen_bytes(gen, to, count) wayfuzz_gen_fill(gen, to, count, WAYFUZZ_GEN_SITE)
/* Gives wayfuzz the generated value as text, or its next piece, to show with a finding. */
#define dsf_gen_show(gen, text, size) wayfuzz_gen_show_piece(gen, text, size)
/* Makes the next statement a part. A mutator may replace a part with any other of the same name.
 * The statement may be left with `return`. */
#define DSF_GEN_PART(gen, name) WAYFUZZ_GEN_PART_AT(gen, name, __COUNTER__)

#define WAYFUZZ_GEN_PART_AT(gen, name, number) WAYFUZZ_GEN_PART(gen, name, number)
#define WAYFUZZ_GEN_PART(gen, name, number)                                                                \
    for (dsf_gen *wayfuzz_part_##number __attribute__((cleanup(wayfuzz_gen_close))) = wayfuzz_gen_open(gen, name), \
                 *wayfuzz_once_##number = wayfuzz_part_##number;                                           \
         wayfuzz_once_##number; wayfuzz_once_##number = 0)
/* A number that tells one choice in the source from the others. */
#define WAYFUZZ_GEN_SITE (__LINE__ * 256u + __COUNTER__)

/* The kinds of choice. The runtime's protocol has the same values. */
enum { WAYFUZZ_GEN_PLAIN, WAYFUZZ_GEN_LENGTH, WAYFUZZ_GEN_MORE };

#ifdef WAYFUZZ
#ifdef __cplusplus
extern "C" {
#endif
WAYFUZZ_API bool wayfuzz_gen_start(size_t size);
WAYFUZZ_API uint64_t wayfuzz_gen_choose(dsf_gen *, size_t start, uint64_t value, uint64_t max, uint32_t kind,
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

/* Reads a choice from zero to `max`. It takes as many bytes as `max` needs, in little-endian order.
 * `low` is what the caller will add to it, and is used only to show the choice. */
WAYFUZZ_GEN_FUNCTION uint64_t wayfuzz_gen_take(dsf_gen *gen, int64_t low, uint64_t max, uint32_t kind, uint32_t site) {
    size_t start = gen->at;
    size_t width = 0;
    uint64_t value = 0;
    (void)low, (void)kind, (void)site;
    if (max == 0) return 0;
    while (width < 8 && max >> 8 * width) width++;
    gen->at = width <= gen->size - start ? start + width : gen->size;
    if (gen->at - start == width)
        while (width--) value = value << 8 | gen->data[start + width];
    if (value > max) value %= max + 1;
    WAYFUZZ_GEN_IF(gen->is_guided, value = wayfuzz_gen_choose(gen, start, value, max, kind, site, low));
    return value;
}

WAYFUZZ_GEN_FUNCTION int64_t wayfuzz_gen_between(dsf_gen *gen, int64_t low, int64_t high, uint32_t site) {
    uint64_t max = high > low ? (uint64_t)high - (uint64_t)low : 0;
    return (int64_t)((uint64_t)low + wayfuzz_gen_take(gen, low, max, WAYFUZZ_GEN_PLAIN, site));
}

WAYFUZZ_GEN_FUNCTION void wayfuzz_gen_fill(dsf_gen *gen, void *to, size_t count, uint32_t site) {
    for (size_t i = 0; i < count; i++) ((uint8_t *)to)[i] = (uint8_t)wayfuzz_gen_take(gen, 0, 255, WAYFUZZ_GEN_PLAIN, site);
}

WAYFUZZ_GEN_FUNCTION void wayfuzz_gen_show_piece(dsf_gen *gen, const void *text, size_t size) {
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
