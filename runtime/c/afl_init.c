/* Implements `__AFL_INIT`, which starts the fork server at a place that the program chooses.
 *
 * This file is in an archive, so it is linked only if the macro is used. start.c then finds
 * `wayfuzz_defers`, and does not start the fork server before `main`. */
__attribute__((weak)) extern const char wayfuzz_loops;
__attribute__((weak)) extern const char wayfuzz_is_harness;
void wayfuzz_fork_here(void), wayfuzz_serve_loops(void);

const char wayfuzz_defers = 1;

void wayfuzz_afl_init(void) {
    if (&wayfuzz_is_harness) return;
    if (&wayfuzz_loops) wayfuzz_serve_loops();
    else wayfuzz_fork_here();
}
