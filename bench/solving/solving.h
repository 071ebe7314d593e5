/* What the puzzles for the solver share. Each aborts once it is solved. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define HARNESS int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)

static inline uint32_t read32(const uint8_t *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint32_t read16(const uint8_t *bytes) { return bytes[0] << 8 | bytes[1]; }
