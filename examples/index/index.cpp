// Keeps the inputs that reach furthest into each array.
#include <wayfuzz/domain.h>

DSF_NEW(largest, DSF_PER_SITE, DSF_REDUCE_MAX, 0);

DSF_ON_INDEX(site, index) { DSF_MAX(largest, site, index); }
