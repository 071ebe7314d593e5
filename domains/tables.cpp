// Keeps the inputs that read a new entry of a constant table, which is where a state machine has its logic.
#include <wayfuzz/domain.h>

// For each entry of each table that a function indexes, whether it was read there.
DSF_NEW_BITS(entries_read, DSF_PER_SITE, DSF_REDUCE_BIT_UNION, 0, 8);

DSF_ON_TABLE(site, entry) { DSF_SET(entries_read, site, 1); }
