/* Makes a program of a harness: a `main` that reads its input from standard input. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(void) {
    static uint8_t input[1 << 20];
    ssize_t size = read(0, input, sizeof input);
    if (size >= 0) LLVMFuzzerTestOneInput(input, size);
    return 0;
}
