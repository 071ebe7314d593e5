/* `__AFL_INIT`, where a program wants its runs forked. It is in an archive, so that start.c can tell. */
__attribute__((weak)) extern const char wayfuzz_loops;
__attribute__((weak)) extern const char wayfuzz_is_harness;
void wayfuzz_fork_here(void);

const char wayfuzz_defers = 1;

void wayfuzz_afl_init(void) {
    if (!&wayfuzz_loops && !&wayfuzz_is_harness) wayfuzz_fork_here();
}
