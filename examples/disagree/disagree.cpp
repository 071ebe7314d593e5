// Finds an input that two parsers read as different numbers.
#include <wayfuzz/domain.h>

DSF_NEW(numbers, DSF_PER_SITE, DSF_REDUCE_MAX, 0);
DSF_LIMIT(numbers, 0);
static long first;

DSF_ON_RETURN(parse_in_proxy, site, long number) { first = number; }
DSF_ON_RETURN(parse_in_server, site, long number) { DSF_SET(numbers, site, number != first); }
