/* Expands 24 scrambled run lengths, and has a quota of 5,800 bytes for what it writes. */
#include <assert.h>
#include <stdint.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char zeros[256];
    ssize_t total = 0;
    for (size_t i = 0; i < size && i < 24; i++) total += write(1, zeros, (uint8_t)(data[i] * 73 + i * i * 41));
    assert(total <= 5800);
    return 0;
}
