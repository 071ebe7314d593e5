// Keeps the inputs that pass the most bytes to each call of `write`.
#include <wayfuzz/domain.h>

DSF_NEW(bytes_written, DSF_PER_SITE, DSF_REDUCE_MAX, 0);

DSF_ON_CALL(write, site, int /* fd */, const void *, size_t bytes) { DSF_INC(bytes_written, site, bytes); }
