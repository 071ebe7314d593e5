// Defines a site, which is a place in the target at which a hook runs, and finds its cells and its gate.
//
// The pass calls each hook with a constant site, so inlining folds every lookup here into an address.
// A site that is stored and used later works too.
#pragma once
#include <wayfuzz.h>

#define WAYFUZZ_INLINE __attribute__((always_inline)) inline

// The arrays that have an element for each site: the cells of each map, the gates, and so on. The pass
// makes one table for each domain and kind of site. A slot is null if no hook needs its array.
struct wayfuzz_site_table {
    uint64_t first_id;
    uint8_t *slots[];
};

// A site, as a hook receives it.
struct dsf_site {
    const wayfuzz_site_table *wayfuzz_table;
    // The site's index in the low half, and its traits in the high half.
    uint64_t wayfuzz_word;
};

// Returns the slot of the array with this name, whose elements have `stride` bytes. The pass replaces
// each call with a constant, and so learns which hooks need which arrays.
extern "C" __attribute__((const, nomerge)) unsigned wayfuzz_slot(const char *name, unsigned stride);

extern "C" WAYFUZZ_API __attribute__((cold)) void wayfuzz_offer_bytes(uint8_t *gate, const void *a, const void *b,
                                                                      size_t length);
extern "C" WAYFUZZ_API __attribute__((cold)) void wayfuzz_offer_integers(uint8_t *gate, uint64_t a, uint64_t b,
                                                                         size_t length, uint32_t traits);

namespace wayfuzz {

// The runtime's protocol has the same values. A gate is a byte for each site, which turns its hook on or off.
enum trait : uint32_t {
    predicate_bits = 7, is_signed = 8, ignores_case = 16, is_case = 32, is_entry = 64, has_doubles = 64, feeds_size = 256
};
enum gate_bit : uint8_t { gate_shut = 1, gate_tracing = 2, gate_solved = 4 };

WAYFUZZ_INLINE uint32_t index_of(dsf_site site) { return static_cast<uint32_t>(site.wayfuzz_word); }
WAYFUZZ_INLINE uint32_t traits_of(dsf_site site) { return static_cast<uint32_t>(site.wayfuzz_word >> 32); }
WAYFUZZ_INLINE dsf_site site_after(dsf_site site, uint32_t count) {
    return {site.wayfuzz_table, site.wayfuzz_word + count};
}

// Returns the site's element of the array in a slot, or null if there is no such array.
template <class Element> WAYFUZZ_INLINE Element *element(dsf_site site, unsigned slot) {
    uint8_t *array = site.wayfuzz_table ? site.wayfuzz_table->slots[slot] : nullptr;
    return array ? reinterpret_cast<Element *>(array) + index_of(site) : nullptr;
}

// Returns the site's gate, and has the pass give the domain gates.
WAYFUZZ_INLINE uint8_t *gate(dsf_site site) { return element<uint8_t>(site, wayfuzz_slot("#gates", 1)); }

// Returns the site's gate, or null if the domain has no gates. A stride of zero does not ask for them.
WAYFUZZ_INLINE uint8_t *gate_if_any(dsf_site site) { return element<uint8_t>(site, wayfuzz_slot("#gates", 0)); }

WAYFUZZ_INLINE bool has(const uint8_t *gate, gate_bit bit) { return gate && *gate & bit; }
WAYFUZZ_INLINE bool is_shut(dsf_site site) { return has(gate_if_any(site), gate_shut); }

// Calls `hook` for each case of a switch. The cases' sites follow the switch's own, whose gate is shut
// once all of theirs are.
template <class Hook>
WAYFUZZ_INLINE void each_case(dsf_site site, uint64_t value, const uint64_t *cases, uint32_t count, unsigned bits,
                              Hook hook) {
    bool are_all_shut = true;
    for (uint32_t i = 0; i < count; i++) {
        dsf_site case_site = site_after(site, 1 + i);
        if (!is_shut(case_site)) hook(case_site, value, cases[i], bits);
        are_all_shut &= is_shut(case_site);
    }
    // A gate that has other bits set is open for logging, and its cases may be shut without being solved.
    if (uint8_t *own = gate_if_any(site); own && are_all_shut) *own |= *own ? gate_shut : gate_shut | gate_solved;
}

} // namespace wayfuzz
