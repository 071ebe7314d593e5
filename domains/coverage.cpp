// Keeps the inputs that take a new edge, or take one a new number of times.
#include <wayfuzz/domain.h>

// How often each edge is taken. Counts stop at 255, since higher ones would reward little but long inputs.
DSF_NEW_BITS(edges, DSF_PER_SITE, DSF_REDUCE_LOG_BUCKET, 0, 8);
DSF_ROUGH_COUNTS();

DSF_ON_EDGE(site) { DSF_INC(edges, site, 1); }
