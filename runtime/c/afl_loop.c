/* `__AFL_LOOP`. It is in an archive, so that start.c can tell a program that uses it. */
#include <stdbool.h>

bool wayfuzz_next_round(unsigned most);

const char wayfuzz_loops = 1;

int wayfuzz_afl_loop(unsigned most) { return wayfuzz_next_round(most); }
