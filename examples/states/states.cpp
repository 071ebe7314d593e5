// Keeps the inputs that make a new transition: a pair of states that `next_state` returns in a row.
#include <wayfuzz/domain.h>

DSF_NEW_BITS(transitions, 32 * 32, DSF_REDUCE_BIT_UNION, 0, 8);
static int previous;

DSF_ON_RUN_START() { previous = 0; }
DSF_ON_RETURN(next_state, site, int state) {
    DSF_BIT(transitions, previous * 32 + state, 1);
    previous = state;
}
