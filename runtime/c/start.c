/* What the Rust runtime cannot say in stable Rust: weak symbols, and a constructor. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

WEAK extern const char wayfuzz_is_harness;
WEAK extern const char wayfuzz_loops;
WEAK extern const char wayfuzz_defers;
WEAK int __lsan_do_recoverable_leak_check(void);
WEAK void __sanitizer_set_report_fd(void *fd);
WEAK void __sanitizer_set_death_callback(void (*callback)(void));
WEAK void wayfuzz_leave_harness(void);
WEAK void __asan_handle_no_return(void);
void wayfuzz_fork_here(void), wayfuzz_end_forked_run(void);

bool wayfuzz_has_avx2(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi");
}

void wayfuzz_on_sanitizer_death(void (*callback)(void)) {
    if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(callback);
}

void wayfuzz_send_reports_to(int fd) {
    if (__sanitizer_set_report_fd) __sanitizer_set_report_fd((void *)(intptr_t)fd);
}

/* A pointer that the run left below us on the stack would hide its block from the check. */
__attribute__((noinline)) static void wipe_stack(void) {
    volatile uintptr_t words[2048];
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) words[i] = 0;
}

bool wayfuzz_has_leaked(void) {
    if (!__lsan_do_recoverable_leak_check) return false;
    wipe_stack();
    return __lsan_do_recoverable_leak_check();
}

/* Exits with 1, but under a harness only ends the run, and not as a crash. */
void wayfuzz_leave_run(void) {
    if (__asan_handle_no_return) __asan_handle_no_return();
    if (wayfuzz_leave_harness) wayfuzz_leave_harness();
    if (&wayfuzz_loops) exit(1);
    wayfuzz_end_forked_run();
    _exit(1);
}

/* After the program's own destructors, whose work is part of the run. */
__attribute__((destructor(101))) static void after_main(void) {
    if (!&wayfuzz_is_harness) wayfuzz_end_forked_run();
}

/* The runtime is linked last, so this runs after the program's own constructors. */
__attribute__((constructor)) static void before_main(void) {
    if (!&wayfuzz_is_harness && !&wayfuzz_loops && !&wayfuzz_defers) wayfuzz_fork_here();
}

/* Rust's prebuilt libraries name the unwinder, though nothing here unwinds. The build renames those
 * references to these, so that they neither load libgcc_s nor clash with a Rust target's. */
void wayfuzz_no_resume(void) { __builtin_trap(); }
void wayfuzz_no_personality(void) { __builtin_trap(); }
