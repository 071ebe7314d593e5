/* A histogram of checksums that is a little too small. Build it with -fsanitize=bounds. */
#include <stddef.h>
#include <stdint.h>

unsigned histogram[7600];

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 32) return 0;
    unsigned sum = 0;
    for (unsigned i = 0; i < 32; i++) sum += (uint8_t)(data[i] * 73 + i * i * 41);
    histogram[sum]++;
    return 0;
}
