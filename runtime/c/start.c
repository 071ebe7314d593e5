/* What the Rust runtime cannot say in stable Rust: weak symbols, and a constructor. */
#include <stdbool.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

WEAK extern const char wayfuzz_is_harness;
WEAK void __sanitizer_set_death_callback(void (*callback)(void));
WEAK void wayfuzz_leave_harness(void);
WEAK void __asan_handle_no_return(void);
void wayfuzz_before_main(void), wayfuzz_end_forked_run(void);

bool wayfuzz_has_avx2(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi");
}

void wayfuzz_on_sanitizer_death(void (*callback)(void)) {
    if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(callback);
}

/* Exits with 1, but under a harness only ends the run, and not as a crash. */
void wayfuzz_leave_run(void) {
    if (__asan_handle_no_return) __asan_handle_no_return();
    if (wayfuzz_leave_harness) wayfuzz_leave_harness();
    wayfuzz_end_forked_run();
    _exit(1);
}

/* After the program's own destructors, whose work is part of the run. */
__attribute__((destructor(101))) static void after_main(void) {
    if (!&wayfuzz_is_harness) wayfuzz_end_forked_run();
}

/* The runtime is linked last, so this runs after the program's own constructors. */
__attribute__((constructor)) static void before_main(void) {
    if (!&wayfuzz_is_harness) wayfuzz_before_main();
}

/* Rust's prebuilt libraries name the unwinder, though nothing here unwinds. The build renames those
 * references to these, so that they neither load libgcc_s nor clash with a Rust target's. */
void wayfuzz_no_resume(void) { __builtin_trap(); }
void wayfuzz_no_personality(void) { __builtin_trap(); }
