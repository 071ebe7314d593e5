/* The `main` of a harness. It is in an archive, so a program that has its own never links it. */
#include <stddef.h>
#include <stdint.h>

struct harness {
    int (*test)(const uint8_t *data, size_t size);
    int (*initialize)(int *argc, char ***argv);
    const char *engine_start, *engine_end;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);
int wayfuzz_harness_main(int argc, char **argv, const struct harness *harness);

const char wayfuzz_is_harness = 1;

extern const char engine_start[] __attribute__((visibility("hidden"))), engine_end[] __attribute__((visibility("hidden")));
__asm__(".pushsection .rodata\nengine_start: .incbin \"engine\"\nengine_end:\n.popsection");

static __thread void **way_out;

static int test(const uint8_t *data, size_t size) {
    void *jump[5];
    way_out = jump;
    int result = __builtin_setjmp(jump) ? 0 : LLVMFuzzerTestOneInput(data, size);
    way_out = NULL;
    return result;
}

void wayfuzz_leave_harness(void) {
    if (way_out) __builtin_longjmp(way_out, 1);
}

int main(int argc, char **argv) {
    static const struct harness harness = {test, LLVMFuzzerInitialize, engine_start, engine_end};
    return wayfuzz_harness_main(argc, argv, &harness);
}
