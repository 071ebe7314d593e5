/* FuzzFactory's macros for assumptions, which the domain `valid` uses.
 *
 * If its condition is false, each macro marks the run invalid, and then returns or exits. It returns
 * or exits under any compiler. In a harness, ASSUME_OR_EXIT ends the run and not the process. */
#ifndef WAYFUZZ_AFL_VALID_H
#define WAYFUZZ_AFL_VALID_H

/* Targets written for FuzzFactory rely on this header to include <stdio.h>. */
#include <stdio.h>
#include <unistd.h>
#include <wayfuzz.h>

#ifdef WAYFUZZ
#ifdef __cplusplus
extern "C"
#endif
    WAYFUZZ_API void wayfuzz_leave_run(void);
#define WAYFUZZ_LEAVE_RUN() (wayfuzz_leave_run ? wayfuzz_leave_run() : (void)0)
#else
#define WAYFUZZ_LEAVE_RUN() ((void)0)
#endif

#define __afl_valid_assumption_failure() ((void)DSF_ASSUME(0))

#define WAYFUZZ_ASSUME_OR(condition, leave) do { if (!DSF_ASSUME(condition)) leave; } while (0)
#define ASSUME_OR_RETURN(condition, result) WAYFUZZ_ASSUME_OR(condition, return result)
#define ASSUME1(condition) ASSUME_OR_RETURN(condition, 1)
#define ASSUME_OR_EXIT(condition) WAYFUZZ_ASSUME_OR(condition, (WAYFUZZ_LEAVE_RUN(), _exit(1)))

#endif
