// Keeps the inputs that come nearest to each line that --aim names.
#include <wayfuzz/domain.h>

// For each aim, the smallest distance from it of any edge that the run takes.
DSF_NEW_BITS(distance, DSF_MOST_AIMS, DSF_REDUCE_MIN, 0, 8);
DSF_ROUGH_COUNTS();

// A flag for each aim and distance that the run has reached. Setting one at each edge is cheaper than
// keeping a minimum, where each update would have to wait for the one before.
static uint8_t reached[DSF_MOST_AIMS][DSF_FAR + 1];

DSF_ON_RUN_START() { __builtin_memset(reached, 0, dsf_aim_count() * sizeof *reached); }

DSF_ON_EDGE(site) { reached[dsf_site_aim(site)][dsf_site_distance(site)] = 1; }

DSF_ON_RUN_END() {
    for (unsigned aim = 0, aims = dsf_aim_count(); aim < aims; aim++)
        if (auto *nearest = static_cast<const uint8_t *>(__builtin_memchr(reached[aim], 1, DSF_FAR)))
            DSF_MIN(distance, aim, nearest - reached[aim]);
}
