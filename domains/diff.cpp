// Keeps the inputs that take a new edge after they have met the code that --diff changed.
#include <wayfuzz/domain.h>

DSF_NEW_BITS(edges, DSF_PER_SITE, DSF_REDUCE_LOG_BUCKET, 0, 8);
DSF_ROUGH_COUNTS();

static bool met_change;

DSF_ON_RUN_START() { met_change = false; }

DSF_ON_EDGE(site) {
    met_change |= dsf_site_changed(site);
    DSF_INC(edges, site, met_change);
}
