// Keeps the inputs that take an edge most often, or make libc scan the most bytes (PerfFuzz).
#include <wayfuzz/domain.h>

DSF_NEW_BITS(times_taken, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 32);
DSF_NEW(bytes_scanned, DSF_PER_SITE, DSF_REDUCE_MAX, 0);

DSF_ON_EDGE(site) { DSF_INC(times_taken, site, 1); }
DSF_ON_SCAN(site, bytes) { DSF_INC(bytes_scanned, site, bytes); }
