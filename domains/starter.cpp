// Keeps the inputs that recurse deepest into each function. Change it to reward what you care about.
#include <wayfuzz/domain.h>

// A map has a name, keys (a number of them, or one for each site), a reducer and a first aggregate.
// After each run, the reducer folds each key's value into its aggregate: here, the largest so far.
// An input that changes any aggregate is kept, and mutated further.
DSF_NEW(deepest, DSF_PER_SITE, DSF_REDUCE_MAX, 0);

static thread_local uint64_t depth;

// Hooks are inlined into the target. <wayfuzz/domain.h> has more: edges, comparisons, the heap,
// loads, stores, divisions, indexes, and calls of a function that you name.
DSF_ON_RUN_START() { depth = 0; }
DSF_ON_ENTER(site) { DSF_MAX(deepest, site, ++depth); }
DSF_ON_EXIT(site) { depth--; }
