// Keeps the inputs that bring a divisor nearest to zero.
#include <wayfuzz/domain.h>

DSF_NEW(nearest_zero, DSF_PER_SITE, DSF_REDUCE_MIN, UINT64_MAX);

DSF_ON_DIV(site, divisor) {
    bool negative = dsf_site_signed(site) && static_cast<int64_t>(divisor) < 0;
    DSF_MIN(nearest_zero, site, negative ? -divisor : divisor);
}
