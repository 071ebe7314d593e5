// Implements the map macros of <wayfuzz.h> for a domain. A write at a site is inlined, and a write at
// an integer key calls the runtime.
#pragma once
#include "site.h"

using wayfuzz_reduce = uint64_t(uint64_t aggregate, uint64_t value);

extern "C" WAYFUZZ_API wayfuzz_map *wayfuzz_domain_map_new(const char *domain, const char *name, uint64_t keys,
                                                           int reducer, uint64_t first, int bits,
                                                           wayfuzz_reduce *custom);
extern "C" WAYFUZZ_API void wayfuzz_domain_map_cost(wayfuzz_map *map, const char *resource, bool has_edge_hook);

namespace wayfuzz {

constexpr uint64_t per_site = ~uint64_t{0};
constexpr int custom_reducer = 5;

// A reducer is either a DSF_REDUCE_ name or a function. These turn both into what the runtime takes.
constexpr int number_of(wayfuzz_reducer reducer) { return reducer; }
constexpr int number_of(wayfuzz_reduce *) { return custom_reducer; }
constexpr wayfuzz_reduce *function_of(wayfuzz_reducer) { return nullptr; }
constexpr wayfuzz_reduce *function_of(wayfuzz_reduce *function) { return function; }

// The place that holds one key's value during a run.
template <int Bits, int Reducer> struct cell {
    static_assert(Bits == 8 || Bits == 16 || Bits == 32 || Bits == 64, "a map has 8, 16, 32 or 64 bits");
    using type = unsigned _BitInt(Bits);
    static constexpr type largest = static_cast<type>(-1);
    static constexpr bool marks_writes =
        Reducer == DSF_REDUCE_MIN || Reducer == DSF_REDUCE_BIT_INTERSECT || Reducer == custom_reducer;

    // The value. If a written zero matters to the reducer, a mark follows it, which any write sets.
    type words[marks_writes ? 2 : 1];

    static WAYFUZZ_INLINE type clamp(uint64_t value) { return value > largest ? largest : static_cast<type>(value); }
    WAYFUZZ_INLINE bool written() const { return words[marks_writes] != 0; }
    WAYFUZZ_INLINE void store(type value) {
        words[0] = value;
        if (marks_writes) words[marks_writes] = 1;
    }

    WAYFUZZ_INLINE void set(type value) { store(value); }
    WAYFUZZ_INLINE void max(type value) { store(value > words[0] ? value : words[0]); }
    WAYFUZZ_INLINE void min(type value) { store(!written() || value < words[0] ? value : words[0]); }
    WAYFUZZ_INLINE void bit(type value) { store(words[0] | value); }
    WAYFUZZ_INLINE void inc(type value) { store(__builtin_elementwise_add_sat(words[0], value)); }
};

// Whether the domain has DSF_ON_EDGE. A function template is instantiated at the end of the file, so the hook
// may come after the call.
template <class Site> bool has_edge_hook() {
    return requires(Site site) { wayfuzz_hook_take_at_edge(site); };
}

// A map. `Slot::number()` gives the slot of its cells in a site's table.
template <class Cell, bool PerSite, class Slot> struct map {
    wayfuzz_map *handle;

#define WAYFUZZ_OPERATION(how)                                                                        \
    WAYFUZZ_INLINE void how(dsf_site site, uint64_t value) const {                                    \
        static_assert(PerSite, "this map takes integer keys: declare it DSF_PER_SITE, or use dsf_site_id(site)"); \
        if (Cell *cell = element<Cell>(site, Slot::number())) cell->how(Cell::clamp(value));          \
    }                                                                                                 \
    WAYFUZZ_INLINE void how(uint64_t key, uint64_t value) const {                                     \
        static_assert(!PerSite, "a DSF_PER_SITE map takes a site, not an integer key");               \
        if (handle) wayfuzz_map_##how(handle, key, value);                                            \
    }
    WAYFUZZ_OPERATION(set)
    WAYFUZZ_OPERATION(max)
    WAYFUZZ_OPERATION(min)
    WAYFUZZ_OPERATION(bit)
    WAYFUZZ_OPERATION(inc)
#undef WAYFUZZ_OPERATION

    WAYFUZZ_INLINE uint64_t get(dsf_site site) const {
        static_assert(PerSite, "this map takes integer keys: declare it DSF_PER_SITE, or use dsf_site_id(site)");
        Cell *cell = element<Cell>(site, Slot::number());
        return cell ? cell->words[0] : 0;
    }
    WAYFUZZ_INLINE uint64_t get(uint64_t key) const {
        static_assert(!PerSite, "a DSF_PER_SITE map takes a site, not an integer key");
        return handle ? wayfuzz_map_get(handle, key) : 0;
    }
    void discard() const {
        if (handle) wayfuzz_map_discard(handle);
    }

    // These return a value, so that they can be called in the initialiser of a variable.
    bool declare_cost(const char *resource) const {
        if (handle) wayfuzz_domain_map_cost(handle, resource, has_edge_hook<dsf_site>());
        return true;
    }
    bool declare_limit(uint64_t value) const {
        if (handle) wayfuzz_map_limit(handle, value);
        return true;
    }
};

} // namespace wayfuzz

#undef DSF_NEW_BITS
#undef WAYFUZZ_RULE
#undef WAYFUZZ_WRITE
#undef DSF_GET
#undef DSF_DISCARD

#define DSF_NEW_BITS(name, keys, reducer, first, bits)                                                \
    using wayfuzz_cell_##name = wayfuzz::cell<bits, wayfuzz::number_of(reducer)>;                     \
    struct wayfuzz_slot_##name {                                                                      \
        static WAYFUZZ_INLINE unsigned number() { return wayfuzz_slot(#name, sizeof(wayfuzz_cell_##name)); } \
    };                                                                                                \
    static const wayfuzz::map<wayfuzz_cell_##name, uint64_t(keys) == wayfuzz::per_site, wayfuzz_slot_##name> name { \
        wayfuzz_domain_map_new ? wayfuzz_domain_map_new(WAYFUZZ_DOMAIN, #name, keys, wayfuzz::number_of(reducer), \
                                                        first, bits, wayfuzz::function_of(reducer))   \
                               : nullptr                                                              \
    }
#define WAYFUZZ_RULE(rule, map, argument) \
    [[maybe_unused]] static const bool wayfuzz_##rule##_of_##map = (map).declare_##rule(argument)
#define WAYFUZZ_WRITE(how, map, key, value) (map).how(key, static_cast<uint64_t>(value))
#define DSF_GET(map, key) (map).get(key)
#define DSF_DISCARD(map) (map).discard()
