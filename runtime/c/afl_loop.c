/* Implements `__AFL_LOOP`, AFL++'s persistent mode.
 *
 * This file is in an archive, so it is linked only if the macro is used. start.c then finds
 * `wayfuzz_loops`, and starts no fork server. */
#include <stdbool.h>

bool wayfuzz_next_round(unsigned max_iterations);

const char wayfuzz_loops = 1;

int wayfuzz_afl_loop(unsigned max_iterations) { return wayfuzz_next_round(max_iterations); }
