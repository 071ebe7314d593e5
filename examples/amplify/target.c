/* Expands up to 64 run lengths, each of which counts blocks of 64 bytes. */
#include <stdint.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char zeros[64 * 255 * 64];
    size_t length = 0;
    for (size_t i = 0; i < size && i < 64; i++) length += (uint8_t)(data[i] * 73 + i * 41) * 64;
    return write(1, zeros, length) < 0;
}
