// Keeps the inputs that recurse deepest into each function.
#include <wayfuzz/domain.h>

DSF_NEW(deepest, DSF_PER_SITE, DSF_REDUCE_MAX, 0);
static thread_local uint64_t depth;

DSF_ON_RUN_START() { depth = 0; }
DSF_ON_ENTER(site) { DSF_MAX(deepest, site, ++depth); }
DSF_ON_EXIT(site) { depth--; }
