// Finds an input for which one call of `write` puts out more than a megabyte, or ever more for each byte.
#include <wayfuzz/domain.h>

DSF_NEW(output, DSF_PER_SITE, DSF_REDUCE_MAX, 0);
DSF_COST(output);
DSF_LIMIT(output, 1000000);

DSF_ON_CALL(write, site, int /* fd */, const void *, size_t bytes) { DSF_INC(output, site, bytes); }
