/* The parts of the runtime that stable Rust cannot express: weak symbols, and constructors with a priority. */
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

/* Each of these is linked only into a harness, a program with `__AFL_LOOP`, or one with `__AFL_INIT`. */
WEAK extern const char wayfuzz_is_harness;
WEAK extern const char wayfuzz_loops;
WEAK extern const char wayfuzz_defers;

WEAK void wayfuzz_leave_harness(void), __tsan_init(void) WEAK;
WEAK bool wayfuzz_is_in_harness(void);
bool wayfuzz_is_tracking_heap(void);
/* A `std::type_info` starts with its virtual table and its mangled name. */
WEAK const char *const *__cxa_current_exception_type(void);
void wayfuzz_fork_here(void), wayfuzz_fork_early_if_asked(void), wayfuzz_end_run_at_exit(void), wayfuzz_before_jump(void);
size_t wayfuzz_mutate(unsigned char *data, size_t size, size_t max_size);

/* For a program that is no harness, unless it has a stand-in of its own. driver.c has a harness's. */
WEAK size_t LLVMFuzzerMutate(unsigned char *data, size_t size, size_t max_size) { return wayfuzz_mutate(data, size, max_size); }

/* Whether the processor has the instructions that the fast sweep uses. */
bool wayfuzz_has_avx2(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi");
}

/* The mangled type of the C++ exception that is being handled, or null. */
const char *wayfuzz_exception_type(void) {
    const char *const *type = __cxa_current_exception_type ? __cxa_current_exception_type() : NULL;
    return type ? type[1] : NULL;
}

/* Implements `ASSUME_OR_EXIT`. A program exits with 1. A harness only ends the run, which is no crash. */
void wayfuzz_leave_run(void) {
    wayfuzz_before_jump();
    if (wayfuzz_leave_harness) wayfuzz_leave_harness();
    if (&wayfuzz_loops) exit(1);
    wayfuzz_end_run_at_exit();
    _exit(1);
}

/* Whether `wayfuzz_leave_run` would return from the harness and leave the runtime sound. TSan would not notice the jump. */
bool wayfuzz_can_leave_run(void) {
    return wayfuzz_is_in_harness && wayfuzz_is_in_harness() && !wayfuzz_is_tracking_heap() && !__tsan_init;
}

/* Ends a program's run. It runs after the program's own destructors, whose work is part of the run. */
__attribute__((destructor(101))) static void after_main(void) {
    if (!&wayfuzz_is_harness) wayfuzz_end_run_at_exit();
}

/* In a program with no source, binary.c starts the fork server. */
#ifndef WAYFUZZ_BINARY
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
#endif

/* Rust's prebuilt libraries refer to the unwinder, though nothing in the runtime unwinds. The build
 * points those references at these two functions, so that they neither load libgcc_s nor clash with
 * a Rust target's own. */
void wayfuzz_no_resume(void) { __builtin_trap(); }
void wayfuzz_no_personality(void) { __builtin_trap(); }
