/* Hands a harness, and the engine that it carries, to harness.rs. A program's own `main` may call it too. */
#include <stdint.h>
#include <stdlib.h>

#define WEAK __attribute__((weak))

typedef int test_function(const uint8_t *data, size_t size);
typedef size_t mutator(uint8_t *data, size_t size, size_t room, unsigned seed);
typedef size_t crossover(const uint8_t *, size_t, const uint8_t *, size_t, uint8_t *out, size_t room, unsigned seed);

struct harness {
    test_function *test;
    void (*initialize)(int *argc, char ***argv);
    mutator *mutate;
    crossover *cross;
    const char *engine_start, *engine_end;
};

WEAK int LLVMFuzzerInitialize(int *argc, char ***argv);
WEAK mutator LLVMFuzzerCustomMutator;
WEAK crossover LLVMFuzzerCustomCrossOver;
WEAK void __lsan_disable(void);
WEAK void __lsan_enable(void);
int wayfuzz_harness_main(int *argc, char ***argv, const struct harness *harness);

const char wayfuzz_is_harness = 1;

extern const char engine_start[] __attribute__((visibility("hidden"))), engine_end[] __attribute__((visibility("hidden")));
__asm__(".pushsection .rodata\nengine_start: .incbin \"engine\"\nengine_end:\n.popsection");

static test_function *users_test;
static __thread void **way_out;

static int test(const uint8_t *data, size_t size) {
    void *jump[5];
    way_out = jump;
    int result = __builtin_setjmp(jump) ? 0 : users_test(data, size);
    way_out = NULL;
    return result;
}

void wayfuzz_leave_harness(void) {
    if (way_out) __builtin_longjmp(way_out, 1);
}

/* What it leaks is no input's fault. */
static void initialize(int *argc, char ***argv) {
    if (__lsan_disable) __lsan_disable();
    if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(argc, argv);
    if (__lsan_enable) __lsan_enable();
}

int LLVMFuzzerRunDriver(int *argc, char ***argv, test_function *given) {
    static const struct harness harness = {test,         initialize, LLVMFuzzerCustomMutator, LLVMFuzzerCustomCrossOver,
                                           engine_start, engine_end};
    users_test = given;
    exit(wayfuzz_harness_main(argc, argv, &harness));
}
