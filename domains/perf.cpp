// Keeps the inputs that take an edge most often, make libc scan the most, or use the most stack (PerfFuzz).
#include <wayfuzz/domain.h>

// How often each edge is taken.
DSF_NEW_BITS(times_taken, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 32);
// How many bytes each call of libc's string and memory functions goes through.
DSF_NEW(bytes_scanned, DSF_PER_SITE, DSF_REDUCE_MAX, 0);
// The greatest depth of the stack.
DSF_NEW(stack_bytes, 1, DSF_REDUCE_MAX, 0);

DSF_COST(times_taken, time);
DSF_COST(bytes_scanned, time);
DSF_COST(stack_bytes, stack);

// The stack pointer at the start of the run, and the lowest that it has been at a function's entry.
static thread_local uintptr_t top, lowest;
register uintptr_t stack_pointer __asm__("rsp");

DSF_ON_RUN_START() {
    lowest = stack_pointer;
    top = lowest;
}

DSF_ON_RUN_END() { DSF_SET(stack_bytes, 0, top - lowest); }

DSF_ON_EDGE(site) {
    DSF_INC(times_taken, site, 1);
    if (dsf_site_is_entry(site)) lowest = stack_pointer < lowest ? stack_pointer : lowest;
}

DSF_ON_SCAN(site, bytes) { DSF_INC(bytes_scanned, site, bytes); }
