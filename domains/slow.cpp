// Keeps the input whose whole run costs the most (SlowFuzz).
#include <wayfuzz/domain.h>

// The number of edges that the run takes, plus their equivalent for its work in libc.
DSF_NEW(cost, 1, DSF_REDUCE_MAX, 0);
DSF_COST(cost, time);

// libc handles about this many bytes in the time that an edge takes.
constexpr uint64_t bytes_per_edge = 16;
static uint64_t edges, scanned;

DSF_ON_RUN_START() {
    edges = 0;
    scanned = 0;
}

DSF_ON_EDGE(site) { edges++; }
DSF_ON_SCAN(site, bytes) { scanned += bytes; }
DSF_ON_RUN_END() { DSF_SET(cost, 0, edges + scanned / bytes_per_edge); }
