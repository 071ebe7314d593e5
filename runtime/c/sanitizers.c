/* Calls the sanitizer that is linked, if there is one, and receives what it prints. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WEAK __attribute__((weak))

/* A function's address, for a call that names no function in the disassembly. OSS-Fuzz's build check takes
 * a program with a direct call of ASan's or MSan's functions for one that was built with that sanitizer. */
#define INDIRECT(function) ((__typeof__(function) *volatile){function})

/* How much of the stack is cleared before a leak check. */
#define WIPED_STACK_WORDS 2048

WEAK int __lsan_do_recoverable_leak_check(void);
WEAK void __sanitizer_set_report_fd(void *fd);
WEAK void __sanitizer_set_death_callback(void (*callback)(void));
WEAK void __asan_handle_no_return(void);
WEAK int __asan_report_present(void);
WEAK const char *__asan_get_report_description(void);
WEAK size_t __asan_get_report_access_size(void);
WEAK int __asan_get_report_access_type(void);
/* The target's own `__sanitizer_on_print`, to which the plugin gives this name. */
WEAK void wayfuzz_target_sanitizer_on_print(const char *text);
/* Each of these is the sanitizer's own, unless the program defines it. */
typedef const char *default_options(void);
WEAK default_options __asan_default_options, __lsan_default_options WEAK, __msan_default_options WEAK;
WEAK default_options __tsan_default_options, __ubsan_default_options WEAK;
WEAK default_options __asan_default_suppressions, __lsan_default_suppressions WEAK, __tsan_default_suppressions WEAK;
WEAK extern const char wayfuzz_is_harness;
void wayfuzz_settle_sanitizer_options(char **argv, char **environment, const char **compiled, bool has_suppressions,
                                      bool is_harness);
void wayfuzz_read_report(const char *text);

/* Only a program can run code before its constructors. */
#ifndef WAYFUZZ_SHARED_LIBRARY
static bool gives_text(default_options *volatile function) {
    const char *text = function ? function() : NULL;
    return text && *text;
}

/* Passes the program's own options to sanitizer_options.rs. It runs before any constructor, so none runs twice. */
static void before_constructors(int argc, char **argv, char **environment) {
    default_options *volatile functions[] = {__asan_default_options, __lsan_default_options, __msan_default_options,
                                             __tsan_default_options, __ubsan_default_options};
    const char *compiled[sizeof functions / sizeof *functions];
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) compiled[i] = functions[i] ? functions[i]() : NULL;
    bool has_suppressions = gives_text(__asan_default_suppressions) || gives_text(__lsan_default_suppressions) ||
                            gives_text(__tsan_default_suppressions);
    if (argc && __sanitizer_set_death_callback)
        wayfuzz_settle_sanitizer_options(argv, environment, compiled, has_suppressions, &wayfuzz_is_harness);
}
__attribute__((used, section(".preinit_array"))) static __typeof__(before_constructors) *const preinit = before_constructors;
#endif

/* Receives all that a sanitizer prints. */
void __sanitizer_on_print(const char *text) {
    wayfuzz_read_report(text);
    if (wayfuzz_target_sanitizer_on_print) wayfuzz_target_sanitizer_on_print(text);
}

/* Tells ASan that the caller is about to leave its frames without returning. */
void wayfuzz_before_jump(void) {
    if (__asan_handle_no_return) INDIRECT(__asan_handle_no_return)();
}

/* Has a sanitizer, if there is one, call `callback` before it ends the process. */
void wayfuzz_on_sanitizer_death(void (*callback)(void)) {
    if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(callback);
}

/* The class of the error that ASan has reported, or null. */
const char *wayfuzz_asan_error(void) {
    return __asan_report_present && INDIRECT(__asan_report_present)() ? INDIRECT(__asan_get_report_description)() : NULL;
}

/* Whether that error was a "read" or a "write", or null if it was neither. */
const char *wayfuzz_asan_access(void) {
    if (!wayfuzz_asan_error() || !INDIRECT(__asan_get_report_access_size)()) return NULL;
    return INDIRECT(__asan_get_report_access_type)() ? "write" : "read";
}

/* Has a sanitizer, if there is one, write its reports to `fd`. */
void wayfuzz_send_reports_to(int fd) {
    if (__sanitizer_set_report_fd) __sanitizer_set_report_fd((void *)(intptr_t)fd);
}

/* Clears the unused stack and the scratch registers. A pointer that the run left in either would hide its
 * block from the leak check. */
__attribute__((noinline, zero_call_used_regs("all"))) void wayfuzz_wipe_stack(void) {
    __attribute__((unused)) volatile uintptr_t words[WIPED_STACK_WORDS];
    for (size_t i = 0; i < WIPED_STACK_WORDS; i++) words[i] = 0;
}

/* Returns whether LeakSanitizer finds a leak, which it also prints. */
bool wayfuzz_has_leaked(void) {
    if (!__lsan_do_recoverable_leak_check) return false;
    wayfuzz_wipe_stack();
    return __lsan_do_recoverable_leak_check();
}
