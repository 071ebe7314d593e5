// Keeps the inputs that take a new edge, or take one a new number of times.
#include <wayfuzz/domain.h>

// Counts stop at 255: higher buckets would reward little but length.
DSF_NEW_BITS(edges, DSF_PER_SITE, DSF_REDUCE_LOG_BUCKET, 0, 8);
DSF_ROUGH_COUNTS();

DSF_ON_EDGE(site) { DSF_INC(edges, site, 1); }
