/* Implements `LLVMFuzzerRunDriver`, which passes a harness's functions and the embedded engine to
 * harness_main.rs. main.c calls it, and so may a program's own `main`. */
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define WEAK __attribute__((weak))
/* Names a function as if it were in libFuzzer's namespace, whose frames ClusterFuzz leaves out of a crash state. */
#define IN_FUZZER(name) __asm__("fuzzer::" #name)

typedef int test_function(const uint8_t *data, size_t size);
typedef size_t mutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
typedef size_t crossover(const uint8_t *, size_t, const uint8_t *, size_t, uint8_t *out, size_t max_size, unsigned seed);

/* The same layout as `Harness` in harness.rs. */
struct harness {
    test_function *test;
    void (*initialize)(int *argc, char ***argv);
    mutator *mutate;
    crossover *cross_over;
    uint8_t *counters_start, *counters_end;
    const char *first_directory, *engine_start, *engine_end;
};

WEAK int LLVMFuzzerInitialize(int *argc, char ***argv);
WEAK mutator LLVMFuzzerCustomMutator;
WEAK crossover LLVMFuzzerCustomCrossOver;
WEAK void __lsan_disable(void);
WEAK void __lsan_enable(void);
/* The linker defines these if some object has the section. */
WEAK extern uint8_t __start___libfuzzer_extra_counters[], __stop___libfuzzer_extra_counters[] WEAK;
int harness_main(int *argc, char ***argv, const struct harness *harness) __asm__("_ZN6fuzzer6driverE");
size_t wayfuzz_mutate(uint8_t *data, size_t size, size_t max_size);
static test_function test IN_FUZZER(call_harness);
static void initialize(int *argc, char ***argv) IN_FUZZER(call_initialize);

/* As libFuzzer's does, this replaces a weak stand-in of the target's. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size) { return wayfuzz_mutate(data, size, max_size); }

/* start.c looks for this symbol, and starts no fork server if it is linked. */
const char wayfuzz_is_harness = 1;

/* The engine's executable, as bytes. */
extern const char engine_start[] __attribute__((visibility("hidden"))), engine_end[] __attribute__((visibility("hidden")));
__asm__(".pushsection .rodata\nengine_start: .incbin \"engine\"\nengine_end:\n.popsection");

static test_function *user_test;
/* Where `wayfuzz_leave_harness` jumps to. It is null unless this thread is inside the harness. */
static __thread void **exit_jump;

/* Calls the harness, in a way that lets `wayfuzz_leave_harness` return from it early. */
static int test(const uint8_t *data, size_t size) {
    void *jump[5]; /* __builtin_setjmp needs five words. */
    exit_jump = jump;
    int result = __builtin_setjmp(jump) ? 0 : user_test(data, size);
    exit_jump = NULL;
    return result;
}

bool wayfuzz_is_in_harness(void) { return exit_jump; }

/* Ends the run as if the harness had returned zero. Outside the harness it does nothing. */
void wayfuzz_leave_harness(void) {
    if (exit_jump) __builtin_longjmp(exit_jump, 1);
}

/* Calls `LLVMFuzzerInitialize` with leak detection off, since what it leaks is no input's fault. */
static void initialize(int *argc, char ***argv) {
    if (__lsan_disable) __lsan_disable();
    if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(argc, argv);
    if (__lsan_enable) __lsan_enable();
}

static char first_directory[PATH_MAX];

/* Notes where the user has started the harness, before the program's own code can move. */
__attribute__((constructor(101))) static void note_directory(void) {
    if (!getcwd(first_directory, sizeof first_directory)) first_directory[0] = 0;
}

int LLVMFuzzerRunDriver(int *argc, char ***argv, test_function *user_function) {
    static const struct harness harness = {
        .test = test,
        .initialize = initialize,
        .mutate = LLVMFuzzerCustomMutator,
        .cross_over = LLVMFuzzerCustomCrossOver,
        .counters_start = __start___libfuzzer_extra_counters,
        .counters_end = __stop___libfuzzer_extra_counters,
        .first_directory = first_directory,
        .engine_start = engine_start,
        .engine_end = engine_end,
    };
    user_test = user_function;
    /* It does not return, but a tail call keeps this function out of stacks. */
    return harness_main(argc, argv, &harness);
}
