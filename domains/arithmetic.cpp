// Keeps the inputs whose arithmetic comes nearest to overflow or to zero, above all where it feeds a size or an index.
#include <wayfuzz/domain.h>

// For each operation, how large its result has been, and then how little it has lacked to overflow. Past that, it
// rises further as the wrapped result gets smaller, since that is what makes a buffer too short.
DSF_NEW_BITS(overflow_closeness, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 16);
// For each divisor, and each difference that feeds a size, how near it has come to zero.
DSF_NEW_BITS(zero_closeness, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 16);

// A value that feeds a size has 4 steps for each doubling, and any other has one. No scale reaches `top`.
constexpr unsigned size_step_bits = 2;
constexpr uint64_t top = 256;

static __int128 widen(dsf_site site, uint64_t value, unsigned bits) {
    if (!dsf_site_signed(site)) return value;
    return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

static unsigned __int128 absolute(__int128 value) { return value < 0 ? -value : value; }

__attribute__((noinline)) static void measure(dsf_site site, uint64_t a, uint64_t b, unsigned bits) {
    __int128 x = widen(site, a, bits), y = widen(site, b, bits);
    unsigned __int128 result = 0;
    switch (dsf_site_operation(site)) {
    case DSF_ADD: result = absolute(x + y); break;
    case DSF_SUBTRACT: result = absolute(x - y); break;
    case DSF_MULTIPLY: result = absolute(x) * absolute(y); break;
    case DSF_SHIFT_LEFT: result = absolute(x) << (b < bits ? b : bits); break;
    }
    bool is_size = dsf_site_feeds_size(site);
    unsigned step_bits = is_size ? size_step_bits : 0;
    if (is_size && dsf_site_operation(site) == DSF_SUBTRACT)
        DSF_MAX(zero_closeness, site, x < y ? top + 1 : top - dsf_log_scale(result, step_bits));
    auto limit = static_cast<unsigned __int128>(1) << (bits - dsf_site_signed(site));
    if (result >= limit)
        DSF_MAX(overflow_closeness, site, 3 * top - (is_size ? dsf_log_scale(result & ~0ull >> (64 - bits), 0) : 0));
    else if (result > limit / 2)
        DSF_MAX(overflow_closeness, site, 2 * top - dsf_log_scale(limit - result, step_bits));
    else if (is_size || result >> bits / 2)
        DSF_MAX(overflow_closeness, site, dsf_log_scale(result, step_bits));
}

DSF_ON_ARITHMETIC(site, a, b, bits) { measure(site, a, b, bits); }

DSF_ON_DIV(site, divisor) {
    DSF_MAX(zero_closeness, site, top - dsf_log_scale(absolute(widen(site, divisor, 64)), size_step_bits));
}
