// Keeps the inputs that bring the operands of a comparison closer, bit by bit.
#include <wayfuzz/domain.h>

// For each comparison, the most bits that its operands have had in common.
DSF_NEW_BITS(integer_bits, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 8);
DSF_NEW_BITS(string_bits, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 16);
// For each comparison of floats, how close its operands have been, from 0 to `max_closeness`.
DSF_NEW_BITS(float_closeness, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 16);

// A switch's cases below this are bytes or states. Mutation finds those unaided, and a lexer has
// hundreds, so they count as solved from the start.
constexpr uint64_t small_case_limit = 256;
// Only this much of a longer string is scored.
constexpr size_t max_scored_bytes = 256;
// Closeness has 16 steps for each halving of the gap between two floats.
constexpr unsigned step_bits = 4;
constexpr uint64_t max_closeness = 1000;

DSF_ON_CMP(site, a, b, bits) {
    DSF_MAX(integer_bits, site, static_cast<uint8_t>(bits - __builtin_popcountll(a ^ b)));
    dsf_offer_operands(site, a, b, (bits + 7) / 8);
    if (a == b || (dsf_site_is_case(site) && b < small_case_limit)) dsf_site_rest(site);
}

// Returns a double's position among all doubles, in order. Integer arithmetic raises no floating-point exception.
static uint64_t position(double value) {
    uint64_t bits = __builtin_bit_cast(uint64_t, value), sign = 1ull << 63;
    return bits & sign ? sign - (bits ^ sign) : sign + bits;
}

DSF_ON_FCMP(site, a, b) {
    uint64_t gap = position(a) > position(b) ? position(a) - position(b) : position(b) - position(a);
    DSF_MAX(float_closeness, site, max_closeness - dsf_log_scale(gap, step_bits));
    dsf_offer_floats(site, a, b);
    if (gap == 0) dsf_site_rest(site);
}

// Turns a letter to lower case, if the comparison ignores case.
static uint8_t fold_case(dsf_site site, uint8_t byte) {
    return dsf_site_ignores_case(site) && byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

static uint64_t word_at(const uint8_t *bytes) {
    uint64_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word;
}

DSF_ON_MEMCMP(site, a, b, length) {
    size_t compared = length < max_scored_bytes ? length : max_scored_bytes;
    uint64_t equal_bits = 0;
    size_t i = 0;
    for (; !dsf_site_ignores_case(site) && i + 8 <= compared; i += 8)
        equal_bits += 64 - __builtin_popcountll(word_at(a + i) ^ word_at(b + i));
    for (; i < compared; i++)
        equal_bits += 8 - __builtin_popcount(fold_case(site, a[i]) ^ fold_case(site, b[i]));
    DSF_MAX(string_bits, site, equal_bits);
    dsf_offer_operands(site, a, b, length);
}
