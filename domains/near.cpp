// Keeps the inputs that come nearest to each line that --aim names.
#include <wayfuzz/domain.h>

DSF_NEW_BITS(distance, DSF_MOST_AIMS, DSF_REDUCE_MIN, 0, 8);
DSF_ROUGH_COUNTS();

// A store at each edge is cheaper than a running minimum, which waits for the last.
static uint8_t met[DSF_MOST_AIMS][DSF_FAR + 1];

DSF_ON_RUN_START() { __builtin_memset(met, 0, dsf_aim_count() * sizeof *met); }

DSF_ON_EDGE(site) { met[dsf_site_aim(site)][dsf_site_distance(site)] = 1; }

DSF_ON_RUN_END() {
    for (unsigned aim = 0, aims = dsf_aim_count(); aim < aims; aim++)
        if (auto *least = static_cast<const uint8_t *>(__builtin_memchr(met[aim], 1, DSF_FAR)))
            DSF_MIN(distance, aim, least - met[aim]);
}
