// Keeps the inputs that bring the operands of a comparison closer, bit by bit.
#include <wayfuzz/domain.h>

DSF_NEW_BITS(integer_bits, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 8);
DSF_NEW_BITS(string_bits, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 16);

DSF_ON_CMP(site, a, b, bits) {
    DSF_MAX(integer_bits, site, static_cast<uint8_t>(bits - __builtin_popcountll(a ^ b)));
    dsf_offer_operands(site, a, b, (bits + 7) / 8);
    // Small cases are bytes or states. Mutation finds those unaided, and a lexer has hundreds.
    if (a == b || (dsf_site_is_case(site) && b < 256)) dsf_site_rest(site);
}

static uint8_t fold(dsf_site site, uint8_t byte) {
    return dsf_site_ignores_case(site) && byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

DSF_ON_MEMCMP(site, a, b, length) {
    size_t compared = length < 256 ? length : 256;
    uint64_t shared = 0;
    for (size_t i = 0; i < compared; i++) shared += 8 - __builtin_popcount(fold(site, a[i]) ^ fold(site, b[i]));
    DSF_MAX(string_bits, site, shared);
    dsf_offer_operands(site, a, b, length);
}
