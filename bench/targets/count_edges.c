/* The neutral judge of a server. It marks each edge that is taken in the file EDGES_FILE, which has a byte for each. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_EDGES = 1 << 17 };

static uint8_t *taken;
static uint32_t edge_count;

void __sanitizer_cov_trace_pc_guard_init(uint32_t *guard, uint32_t *end) {
    int file = open(getenv("EDGES_FILE"), O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, MAX_EDGES)) abort();
    taken = mmap(NULL, MAX_EDGES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    for (; guard < end && !*guard; guard++) *guard = ++edge_count;
}

void __sanitizer_cov_trace_pc_guard(uint32_t *guard) { taken[*guard] = 1; }
