// The interface for writing a domain: a C++ file that declares maps with DSF_NEW, and fills them from
// hooks. A hook is a function that is inlined into the target at every site of some kind.
//
//     DSF_NEW(largest, DSF_PER_SITE, DSF_REDUCE_MAX, 0);
//     DSF_ON_ALLOC(site, bytes) { DSF_MAX(largest, site, bytes); }
//
// The pass finds a hook by its name, wayfuzz_hook_<event>_at_<kind of site>.
#pragma once
#if !defined(__cplusplus) || !defined(WAYFUZZ_DOMAIN)
#error "<wayfuzz/domain.h> is for a domain file: name the file in WAYPOINTS. A target includes <wayfuzz.h>."
#endif

#include "detail/libc.h"
#include "detail/map.h"

// Given to DSF_NEW as the number of keys, it makes a map with a key for each site.
#define DSF_PER_SITE wayfuzz::per_site
// Defines a reducer. It must be idempotent, and must not depend on the order of the values.
#define DSF_REDUCER(name, aggregate, value) static uint64_t name(uint64_t aggregate, uint64_t value)

// Lets the optimiser unroll and vectorise loops, which is faster but distorts how often edges are
// taken. It takes effect if every domain that counts edges says so.
#define DSF_ROUGH_COUNTS() extern "C" const int wayfuzz_rough_counts = 1

// Gives each function a second copy, which records how its values derive from the input's bytes. That
// runs only when a stage asks for an input's data flow. The map is empty, and tells the fuzzer so.
#define DSF_DATA_FLOW()                               \
    extern "C" const int wayfuzz_wants_data_flow = 1; \
    DSF_NEW(data_flow, 1, DSF_REDUCE_MAX, 0)

// Sites

enum dsf_predicate { DSF_EQ, DSF_NE, DSF_LT, DSF_LE, DSF_GT, DSF_GE };
enum dsf_operation { DSF_ADD, DSF_SUBTRACT, DSF_MULTIPLY, DSF_SHIFT_LEFT };

// Returns a number that identifies the site, for hashing into an integer key.
WAYFUZZ_INLINE uint64_t dsf_site_id(dsf_site site) {
    return site.wayfuzz_table ? site.wayfuzz_table->first_id + wayfuzz::index_of(site) : 0;
}
// Returns a comparison's operator, as the optimiser left it.
WAYFUZZ_INLINE dsf_predicate dsf_site_predicate(dsf_site site) {
    return static_cast<dsf_predicate>(wayfuzz::traits_of(site) & wayfuzz::predicate_bits);
}
// Returns which arithmetic a site does.
WAYFUZZ_INLINE dsf_operation dsf_site_operation(dsf_site site) {
    return static_cast<dsf_operation>(wayfuzz::traits_of(site) & wayfuzz::predicate_bits);
}
// Whether the result of that arithmetic becomes an index, or the size of an allocation or a copy, in the same function.
WAYFUZZ_INLINE bool dsf_site_feeds_size(dsf_site site) { return wayfuzz::traits_of(site) & wayfuzz::feeds_size; }
// Whether a comparison, a division or other arithmetic is signed.
WAYFUZZ_INLINE bool dsf_site_signed(dsf_site site) { return wayfuzz::traits_of(site) & wayfuzz::is_signed; }
// Whether the site calls `strcasecmp` or the like.
WAYFUZZ_INLINE bool dsf_site_ignores_case(dsf_site site) { return wayfuzz::traits_of(site) & wayfuzz::ignores_case; }
// Whether a comparison is a case of a switch.
WAYFUZZ_INLINE bool dsf_site_is_case(dsf_site site) { return wayfuzz::traits_of(site) & wayfuzz::is_case; }
// Whether an edge is the first of its function, as compiled.
WAYFUZZ_INLINE bool dsf_site_is_entry(dsf_site site) { return wayfuzz::traits_of(site) & wayfuzz::is_entry; }
// Whether the patch that was given to --diff changed the site's code.
WAYFUZZ_INLINE bool dsf_site_changed(dsf_site site) {
    const uint8_t *changed = wayfuzz::element<uint8_t>(site, wayfuzz_slot("#changed", 1));
    return changed && *changed;
}

// An aim is a line that --aim names. DSF_FAR is the distance of an edge that is near none.
enum : unsigned { DSF_FAR = 255, DSF_MOST_AIMS = 256 };
// Returns an edge's aim in the high byte, and its distance in the low one. The engine stores the
// distance inverted, so that a word which it has not set means DSF_FAR.
WAYFUZZ_INLINE unsigned wayfuzz_aim_and_distance(dsf_site site) {
    const uint16_t *word = wayfuzz::element<uint16_t>(site, wayfuzz_slot("#distance", 2));
    return (word ? *word : 0) ^ DSF_FAR;
}
// Returns the number of branches between an edge and the nearest aim.
WAYFUZZ_INLINE unsigned dsf_site_distance(dsf_site site) { return wayfuzz_aim_and_distance(site) & 255; }
// Returns the number of the aim that is nearest to an edge.
WAYFUZZ_INLINE unsigned dsf_site_aim(dsf_site site) { return wayfuzz_aim_and_distance(site) >> 8; }

// Marks a comparison as solved. Its hook then runs only when the engine wants its operands, or every
// key that a run writes, as for `wayfuzz trace`.
WAYFUZZ_INLINE void dsf_site_rest(dsf_site site) {
    if (uint8_t *gate = wayfuzz::gate(site); gate && !*gate) *gate = wayfuzz::gate_shut | wayfuzz::gate_solved;
}

// Offers two operands of `length` bytes to the mutators, which put one where the input has the other.
WAYFUZZ_INLINE void dsf_offer_operands(dsf_site site, const void *a, const void *b, size_t length) {
    if (uint8_t *gate = wayfuzz::gate(site); wayfuzz::has(gate, wayfuzz::gate_tracing))
        wayfuzz_offer_bytes(gate, a, b, length);
}
WAYFUZZ_INLINE void dsf_offer_operands(dsf_site site, uint64_t a, uint64_t b, size_t length) {
    if (uint8_t *gate = wayfuzz::gate(site); wayfuzz::has(gate, wayfuzz::gate_tracing))
        wayfuzz_offer_integers(gate, a, b, length, wayfuzz::traits_of(site));
}

// Offers two numbers that the input may hold as floats or doubles of either byte order, as integers, or in digits.
WAYFUZZ_INLINE void dsf_offer_floats(dsf_site site, double a, double b) {
    if (uint8_t *gate = wayfuzz::gate(site); wayfuzz::has(gate, wayfuzz::gate_tracing))
        wayfuzz_offer_integers(gate, __builtin_bit_cast(uint64_t, a), __builtin_bit_cast(uint64_t, b), sizeof a,
                               wayfuzz::traits_of(site) | wayfuzz::has_doubles);
}

// Values

// Returns a value's place on a logarithmic scale that has 2^`step_bits` steps for each doubling. A map of such places
// moves a few hundred times at most, however large the values are.
WAYFUZZ_INLINE uint64_t dsf_log_scale(uint64_t value, unsigned step_bits) {
    unsigned halvings = 63 - __builtin_clzll(value >> step_bits | 1);
    return (uint64_t{halvings} << step_bits) + (value >> halvings);
}

extern "C" WAYFUZZ_API uintptr_t wayfuzz_object_end(uintptr_t address, uintptr_t limit);

// Returns the end of the object that has an address, or `limit` if that comes first. Only ASan knows where objects
// end, so in any other build it is always `limit`. It takes a step for each 64 bytes.
inline uintptr_t dsf_object_end(uintptr_t address, uintptr_t limit) {
    return wayfuzz_object_end ? wayfuzz_object_end(address, limit) : limit;
}

// Runs

extern "C" {
WAYFUZZ_API int wayfuzz_run_valid(void);
WAYFUZZ_API unsigned wayfuzz_aim_count(void);
WAYFUZZ_API void wayfuzz_on_run_start(void (*hook)(void));
WAYFUZZ_API void wayfuzz_on_run_end(void (*hook)(void));
WAYFUZZ_API void wayfuzz_on_reply(void (*hook)(const uint8_t *bytes, size_t length));
WAYFUZZ_API void wayfuzz_on_alloc(void (*hook)(uint64_t bytes));
WAYFUZZ_API void wayfuzz_on_free(void (*hook)(uint64_t bytes));
WAYFUZZ_API void wayfuzz_on_new_block(void (*hook)(const void *block, uint64_t bytes));
WAYFUZZ_API void wayfuzz_on_free_block(void (*hook)(const void *block));
}

// Whether the run is still valid: no DSF_ASSUME has failed, and the harness has not rejected the input.
inline bool dsf_run_valid() { return !wayfuzz_run_valid || wayfuzz_run_valid(); }
// Returns the number of aims, up to DSF_MOST_AIMS.
inline unsigned dsf_aim_count() {
    unsigned count = wayfuzz_aim_count ? wayfuzz_aim_count() : 0;
    return count < DSF_MOST_AIMS ? count : DSF_MOST_AIMS;
}

#define WAYFUZZ_HOOK(event, kind) extern "C" void wayfuzz_hook_##event##_at_##kind
#define WAYFUZZ_CALLED_HOOK(event, kind) extern "C" __attribute__((noinline)) void wayfuzz_hook_##event##_at_##kind
#define WAYFUZZ_MAY_IGNORE [[maybe_unused]]
// Defines a constructor that registers a function for an event that the runtime sees.
#define WAYFUZZ_SUBSCRIBE(event, ...)                                          \
    __attribute__((constructor)) static void wayfuzz_subscribe_##event() {     \
        if (wayfuzz_on_##event) wayfuzz_on_##event(__VA_ARGS__);               \
    }

// Runs before each input.
#define DSF_ON_RUN_START()                                     \
    WAYFUZZ_HOOK(start, run)();                                \
    WAYFUZZ_SUBSCRIBE(run_start, wayfuzz_hook_start_at_run)    \
    WAYFUZZ_HOOK(start, run)()
// Runs after each input, unless the run dies or calls `_exit`.
#define DSF_ON_RUN_END()                                       \
    WAYFUZZ_HOOK(end, run)();                                  \
    WAYFUZZ_SUBSCRIBE(run_end, wayfuzz_hook_end_at_run)        \
    WAYFUZZ_HOOK(end, run)()

// Runs for each reply of a server under --socket. It runs in the client's process, where DSF_ON_RUN_START has run too.
#define DSF_ON_REPLY(bytes, length)                            \
    static void wayfuzz_reply(const uint8_t *, size_t);        \
    WAYFUZZ_SUBSCRIBE(reply, wayfuzz_reply)                    \
    __attribute__((disable_sanitizer_instrumentation)) static void wayfuzz_reply( \
        WAYFUZZ_MAY_IGNORE const uint8_t *bytes, WAYFUZZ_MAY_IGNORE size_t length)

// Instructions and calls

#define WAYFUZZ_SITE(site) WAYFUZZ_MAY_IGNORE dsf_site site
#define WAYFUZZ_U64(name) WAYFUZZ_MAY_IGNORE uint64_t name

// Runs on each edge of the optimised control flow.
#define DSF_ON_EDGE(site) WAYFUZZ_HOOK(take, edge)(WAYFUZZ_SITE(site))
// These run when a source function is entered, inlined or not, and when it returns or unwinds.
#define DSF_ON_ENTER(site) WAYFUZZ_HOOK(enter, function)(WAYFUZZ_SITE(site))
#define DSF_ON_EXIT(site) WAYFUZZ_HOOK(exit, function)(WAYFUZZ_SITE(site))
// These run before an access to memory, other than to a plain local variable.
#define DSF_ON_LOAD(site, address, bytes) \
    WAYFUZZ_HOOK(run, load)(WAYFUZZ_SITE(site), WAYFUZZ_MAY_IGNORE const void *address, WAYFUZZ_U64(bytes))
#define DSF_ON_STORE(site, address, bytes) \
    WAYFUZZ_HOOK(run, store)(WAYFUZZ_SITE(site), WAYFUZZ_MAY_IGNORE const void *address, WAYFUZZ_U64(bytes))
// Runs before an access whose address moves through an array, and for each side of a `memcpy`, `memmove` or `memset`.
#define DSF_ON_ACCESS(site, address, bytes) \
    WAYFUZZ_HOOK(run, access)(WAYFUZZ_SITE(site), WAYFUZZ_MAY_IGNORE const void *address, WAYFUZZ_U64(bytes))
// Runs before a constant table is read at an index that is not constant. Each entry has a site of its own.
#define DSF_ON_TABLE(site, entry)                                                                             \
    static WAYFUZZ_INLINE void wayfuzz_table(dsf_site, uint64_t);                                             \
    WAYFUZZ_HOOK(read, table)(dsf_site first, uint64_t address, uint64_t start, uint64_t bytes, uint64_t sites) { \
        uint64_t number = (address - start) / bytes;                                                          \
        wayfuzz_table(wayfuzz::site_after(first, number % sites), number);                                    \
    }                                                                                                         \
    static WAYFUZZ_INLINE void wayfuzz_table(WAYFUZZ_SITE(site), WAYFUZZ_U64(entry))
// Runs before an integer addition, subtraction, multiplication or left shift of up to 64 bits.
#define DSF_ON_ARITHMETIC(site, a, b, bits) \
    WAYFUZZ_HOOK(run, arithmetic)(WAYFUZZ_SITE(site), WAYFUZZ_U64(a), WAYFUZZ_U64(b), WAYFUZZ_MAY_IGNORE unsigned bits)
// Runs before an integer division or remainder.
#define DSF_ON_DIV(site, divisor) WAYFUZZ_HOOK(run, div)(WAYFUZZ_SITE(site), WAYFUZZ_U64(divisor))
// Runs where an array or pointer takes an index that is not constant.
#define DSF_ON_INDEX(site, value) WAYFUZZ_HOOK(run, index)(WAYFUZZ_SITE(site), WAYFUZZ_U64(value))
// These run before each direct call of the named function, with its arguments, and after it, with its result.
#define DSF_ON_CALL(name, site, ...) \
    extern "C" void wayfuzz_hook_before_at_call_##name(WAYFUZZ_SITE(site) __VA_OPT__(, ) __VA_ARGS__)
#define DSF_ON_RETURN(name, site, ...) \
    extern "C" void wayfuzz_hook_after_at_call_##name(WAYFUZZ_SITE(site) __VA_OPT__(, ) __VA_ARGS__)

// Runs at each comparison of integers of up to 64 bits, and for each case of a switch.
#define DSF_ON_CMP(site, a, b, bits)                                                                          \
    static WAYFUZZ_INLINE void wayfuzz_cmp(dsf_site, uint64_t, uint64_t, unsigned);                           \
    WAYFUZZ_HOOK(compare, cmp)(dsf_site at, uint64_t left, uint64_t right, unsigned width) {                  \
        if (!wayfuzz::is_shut(at)) wayfuzz_cmp(at, left, right, width);                                         \
    }                                                                                                         \
    __attribute__((noinline)) static void wayfuzz_cases(dsf_site at, uint64_t value, const uint64_t *cases,   \
                                                        uint32_t count, unsigned width) {                     \
        wayfuzz::each_case(at, value, cases, count, width, wayfuzz_cmp);                                      \
    }                                                                                                         \
    WAYFUZZ_HOOK(switch, cmp)(dsf_site at, uint64_t value, const uint64_t *cases, uint32_t count, unsigned width) { \
        if (!wayfuzz::is_shut(at)) wayfuzz_cases(at, value, cases, count, width);                               \
    }                                                                                                         \
    static WAYFUZZ_INLINE void wayfuzz_cmp(WAYFUZZ_SITE(site), WAYFUZZ_U64(a), WAYFUZZ_U64(b),                \
                                           WAYFUZZ_MAY_IGNORE unsigned bits)

// Runs at each comparison of floats, with both as doubles.
#define DSF_ON_FCMP(site, a, b)                                                                               \
    static void wayfuzz_fcmp(dsf_site, double, double);                                                       \
    WAYFUZZ_HOOK(compare, fcmp)(dsf_site at, double left, double right) {                                     \
        if (!wayfuzz::is_shut(at)) wayfuzz_fcmp(at, left, right);                                             \
    }                                                                                                         \
    static void wayfuzz_fcmp(WAYFUZZ_SITE(site), WAYFUZZ_MAY_IGNORE double a, WAYFUZZ_MAY_IGNORE double b)

// Runs after `memcmp`, `strcmp`, `strstr` and the like, and at each comparison of integers of over 64 bits.
// `length` bytes are readable in both operands.
#define DSF_ON_MEMCMP(site, a, b, length)                                                                     \
    static void wayfuzz_memcmp(dsf_site, const uint8_t *, const uint8_t *, size_t);                           \
    WAYFUZZ_CALLED_HOOK(bytes, memcmp)(dsf_site at, const uint8_t *left, const uint8_t *right, \
                                                           size_t size) {                                     \
        if (!wayfuzz::is_shut(at)) wayfuzz_memcmp(at, left, right, size);                                       \
    }                                                                                                         \
    WAYFUZZ_CALLED_HOOK(strings, memcmp)(dsf_site at, const uint8_t *left,                \
                                                             const uint8_t *right, size_t limit) {            \
        if (!wayfuzz::is_shut(at)) wayfuzz::compare_strings(at, left, right, limit, wayfuzz_memcmp);            \
    }                                                                                                         \
    WAYFUZZ_CALLED_HOOK(search, memcmp)(dsf_site at, const uint8_t *haystack, size_t size, \
                                                            const uint8_t *needle, size_t needle_size) {      \
        if (!wayfuzz::is_shut(at)) wayfuzz::compare_needle(at, haystack, size, needle, needle_size, wayfuzz_memcmp); \
    }                                                                                                         \
    static void wayfuzz_memcmp(WAYFUZZ_SITE(site), WAYFUZZ_MAY_IGNORE const uint8_t *a,                       \
                               WAYFUZZ_MAY_IGNORE const uint8_t *b, WAYFUZZ_MAY_IGNORE size_t length)

// Runs after a libc function that goes through a string or memory, or prints, with the number of bytes.
#define DSF_ON_SCAN(site, bytes)                                                                              \
    static WAYFUZZ_INLINE void wayfuzz_scan(dsf_site, uint64_t);                                              \
    WAYFUZZ_HOOK(run, scan)(dsf_site at, unsigned how, const uint8_t *left, const uint8_t *right, size_t size, \
                            uint64_t result) {                                                                \
        wayfuzz_scan(at, wayfuzz::scanned(at, how, left, right, size, result));                               \
    }                                                                                                         \
    static WAYFUZZ_INLINE void wayfuzz_scan(WAYFUZZ_SITE(site), WAYFUZZ_U64(bytes))

// The heap

namespace wayfuzz {
// The site of the innermost instrumented call. The runtime sees each heap request but not where it
// came from, so every call stores its site here first.
WAYFUZZ_MAY_IGNORE static thread_local dsf_site calling;
}

WAYFUZZ_HOOK(note, heap)(dsf_site site) { wayfuzz::calling = site; }
extern "C" dsf_site wayfuzz_hook_recall_at_heap() { return wayfuzz::calling; }

// Runs before each heap request.
#define DSF_ON_ALLOC(site, bytes)                                                                        \
    WAYFUZZ_HOOK(alloc, heap)(dsf_site, uint64_t);                                                       \
    WAYFUZZ_SUBSCRIBE(alloc, [](uint64_t size) { wayfuzz_hook_alloc_at_heap(wayfuzz::calling, size); })  \
    WAYFUZZ_HOOK(alloc, heap)(WAYFUZZ_SITE(site), WAYFUZZ_U64(bytes))
// Runs when one of this run's blocks is freed, and after a request that failed.
#define DSF_ON_FREE(site, bytes)                                                                         \
    WAYFUZZ_HOOK(free, heap)(dsf_site, uint64_t);                                                        \
    WAYFUZZ_SUBSCRIBE(free, [](uint64_t size) { wayfuzz_hook_free_at_heap(wayfuzz::calling, size); })    \
    WAYFUZZ_HOOK(free, heap)(WAYFUZZ_SITE(site), WAYFUZZ_U64(bytes))
// These run after a request has been granted, and before any block is freed, with the block's address.
#define DSF_ON_NEW_BLOCK(site, block, bytes)                                                             \
    WAYFUZZ_HOOK(grant, heap)(dsf_site, const void *, uint64_t);                                         \
    WAYFUZZ_SUBSCRIBE(new_block, [](const void *start, uint64_t size) {                                  \
        wayfuzz_hook_grant_at_heap(wayfuzz::calling, start, size);                                       \
    })                                                                                                   \
    WAYFUZZ_HOOK(grant, heap)(WAYFUZZ_SITE(site), WAYFUZZ_MAY_IGNORE const void *block, WAYFUZZ_U64(bytes))
#define DSF_ON_FREE_BLOCK(site, block)                                                                   \
    WAYFUZZ_HOOK(release, heap)(dsf_site, const void *);                                                 \
    WAYFUZZ_SUBSCRIBE(free_block, [](const void *start) { wayfuzz_hook_release_at_heap(wayfuzz::calling, start); }) \
    WAYFUZZ_HOOK(release, heap)(WAYFUZZ_SITE(site), WAYFUZZ_MAY_IGNORE const void *block)
