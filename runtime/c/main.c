/* The `main` of a libFuzzer harness. It is in an archive, so a program that has its own never links it. */
#include <stddef.h>
#include <stdint.h>

typedef int test_function(const uint8_t *data, size_t size);
test_function LLVMFuzzerTestOneInput;
int LLVMFuzzerRunDriver(int *argc, char ***argv, test_function *test);

int main(int argc, char **argv) { return LLVMFuzzerRunDriver(&argc, &argv, LLVMFuzzerTestOneInput); }
