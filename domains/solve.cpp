// Has Z3 find inputs for the branches that stay untaken, from how their conditions derive from the input.
#include <wayfuzz/domain.h>

DSF_DATA_FLOW();
