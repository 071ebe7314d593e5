/* The parts of the runtime that stable Rust cannot express: weak symbols, and constructors with a priority. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

/* How much of the stack is cleared before a leak check. */
#define WIPED_STACK_WORDS 2048

/* Each of these is linked only into a harness, a program with `__AFL_LOOP`, or one with `__AFL_INIT`. */
WEAK extern const char wayfuzz_is_harness;
WEAK extern const char wayfuzz_loops;
WEAK extern const char wayfuzz_defers;

WEAK int __lsan_do_recoverable_leak_check(void);
WEAK void __sanitizer_set_report_fd(void *fd);
WEAK void __sanitizer_set_death_callback(void (*callback)(void));
WEAK void wayfuzz_leave_harness(void);
WEAK void __asan_handle_no_return(void);
WEAK int __asan_report_present(void);
WEAK const char *__asan_get_report_description(void);
WEAK size_t __asan_get_report_access_size(void);
WEAK int __asan_get_report_access_type(void);
/* A `std::type_info` starts with its virtual table and its mangled name. */
WEAK const char *const *__cxa_current_exception_type(void);
void wayfuzz_fork_here(void), wayfuzz_fork_early_if_asked(void), wayfuzz_end_run_at_exit(void);

/* Whether the processor has the instructions that the fast sweep uses. */
bool wayfuzz_has_avx2(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi");
}

/* Has a sanitizer, if there is one, call `callback` before it ends the process. */
void wayfuzz_on_sanitizer_death(void (*callback)(void)) {
    if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(callback);
}

/* The class of the error that ASan has reported, or null. */
const char *wayfuzz_asan_error(void) {
    return __asan_report_present && __asan_report_present() ? __asan_get_report_description() : NULL;
}

/* Whether that error was a "read" or a "write", or null if it was neither. */
const char *wayfuzz_asan_access(void) {
    if (!wayfuzz_asan_error() || !__asan_get_report_access_size()) return NULL;
    return __asan_get_report_access_type() ? "write" : "read";
}

/* The mangled type of the C++ exception that is being handled, or null. */
const char *wayfuzz_exception_type(void) {
    const char *const *type = __cxa_current_exception_type ? __cxa_current_exception_type() : NULL;
    return type ? type[1] : NULL;
}

/* Has a sanitizer, if there is one, write its reports to `fd`. */
void wayfuzz_send_reports_to(int fd) {
    if (__sanitizer_set_report_fd) __sanitizer_set_report_fd((void *)(intptr_t)fd);
}

/* Clears the unused stack. A pointer that the run left there would hide its block from the leak check. */
__attribute__((noinline)) static void wipe_stack(void) {
    volatile uintptr_t words[WIPED_STACK_WORDS];
    for (size_t i = 0; i < WIPED_STACK_WORDS; i++) words[i] = 0;
}

/* Returns whether LeakSanitizer finds a leak, which it also prints. */
bool wayfuzz_has_leaked(void) {
    if (!__lsan_do_recoverable_leak_check) return false;
    wipe_stack();
    return __lsan_do_recoverable_leak_check();
}

/* Implements `ASSUME_OR_EXIT`. A program exits with 1. A harness only ends the run, which is no crash. */
void wayfuzz_leave_run(void) {
    if (__asan_handle_no_return) __asan_handle_no_return();
    if (wayfuzz_leave_harness) wayfuzz_leave_harness();
    if (&wayfuzz_loops) exit(1);
    wayfuzz_end_run_at_exit();
    _exit(1);
}

/* Ends a program's run. It runs after the program's own destructors, whose work is part of the run. */
__attribute__((destructor(101))) static void after_main(void) {
    if (!&wayfuzz_is_harness) wayfuzz_end_run_at_exit();
}

/* Starts the fork server for a program whose constructors start threads. Its priority puts it after the constructors
 * that register units, and before the program's own. The attribute `constructor` reserves such priorities. */
static void before_constructors(void) {
    if (!&wayfuzz_is_harness && !&wayfuzz_loops) wayfuzz_fork_early_if_asked();
}
__attribute__((used, section(".init_array.00004"))) static void (*constructor)(void) = before_constructors;

/* Starts the fork server. The runtime is linked last, so this runs after the program's own constructors. */
__attribute__((constructor)) static void before_main(void) {
    if (!&wayfuzz_is_harness && !&wayfuzz_loops && !&wayfuzz_defers) wayfuzz_fork_here();
}

/* Rust's prebuilt libraries refer to the unwinder, though nothing in the runtime unwinds. The build
 * points those references at these two functions, so that they neither load libgcc_s nor clash with
 * a Rust target's own. */
void wayfuzz_no_resume(void) { __builtin_trap(); }
void wayfuzz_no_personality(void) { __builtin_trap(); }
