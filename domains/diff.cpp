// Keeps the inputs that take a new edge after they have met the code that --diff changed.
#include <wayfuzz/domain.h>

// How often each edge is taken, counting only from the run's first changed edge.
DSF_NEW_BITS(edges, DSF_PER_SITE, DSF_REDUCE_LOG_BUCKET, 0, 8);
DSF_ROUGH_COUNTS();

static bool has_reached_change;

DSF_ON_RUN_START() { has_reached_change = false; }

DSF_ON_EDGE(site) {
    has_reached_change |= dsf_site_changed(site);
    DSF_INC(edges, site, has_reached_change);
}
