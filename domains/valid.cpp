// Keeps the valid inputs that take an edge that no valid input has (Zest).
#include <wayfuzz/domain.h>

// How often each edge is taken. An invalid run's counts are discarded.
DSF_NEW_BITS(edges, DSF_PER_SITE, DSF_REDUCE_LOG_BUCKET, 0, 8);
DSF_ROUGH_COUNTS();

DSF_ON_EDGE(site) { DSF_INC(edges, site, 1); }

DSF_ON_RUN_END() {
    if (!dsf_run_valid()) DSF_DISCARD(edges);
}
