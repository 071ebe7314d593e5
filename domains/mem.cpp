// Keeps the inputs that ask the heap for the most: at once, in all, and at the peak.
#include <wayfuzz/domain.h>

// For each call that allocates: its largest request, and the sum of its requests.
DSF_NEW(largest_request, DSF_PER_SITE, DSF_REDUCE_MAX, 0);
DSF_NEW(total_requested, DSF_PER_SITE, DSF_REDUCE_MAX, 0);
// The most bytes that the run has allocated at one time.
DSF_NEW(peak_live, 1, DSF_REDUCE_MAX, 0);

DSF_COST(total_requested, memory);
DSF_COST(peak_live, memory);

static uint64_t live, peak;

DSF_ON_RUN_START() {
    live = 0;
    peak = 0;
}

DSF_ON_ALLOC(site, bytes) {
    DSF_MAX(largest_request, site, bytes);
    DSF_INC(total_requested, site, bytes);
    live += bytes;
    if (live > peak) {
        peak = live;
        DSF_SET(peak_live, 0, peak);
    }
}

DSF_ON_FREE(site, bytes) { live -= bytes; }
