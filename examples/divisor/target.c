/* Shares out what is left of a budget, and forgets that nothing may be. */
#include <stddef.h>
#include <stdint.h>

volatile int share;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 32) return 0;
    int left = 7500;
    for (int i = 0; i < 32; i++) left -= (uint8_t)(data[i] * 37 + i * i * 91);
    share = 1000 / left;
    return 0;
}
