// The worst domain there is: every run writes a key that no run has, so every input is a waypoint.
#include <wayfuzz/domain.h>

DSF_NEW_BITS(runs_seen, 1 << 24, DSF_REDUCE_BIT_UNION, 0, 8);
static uint64_t runs;

DSF_ON_RUN_END() {
    runs++;
    DSF_BIT(runs_seen, runs / 8, 1 << runs % 8);
}
