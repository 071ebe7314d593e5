/* Five comparisons in a row, each on a value in which one bit of the input changes many.
 * Score: comparisons passed, of 5. Passing all of them aborts. */
#include "puzzle.h"

#define GATE(condition) do { if (!(condition)) return 0; SCORE(1); KEEP(data); } while (0)

static volatile uint32_t factor = 0x9E3779B1;

static uint32_t crc(const uint8_t *bytes, size_t size) {
    uint32_t state = ~0u;
    for (size_t i = 0; i < 8 * size; i++) state = state >> 1 ^ ((state ^ bytes[i / 8] >> i % 8) & 1) * 0xEDB88320;
    return ~state;
}

static uint32_t in_base(const uint8_t *digits, size_t size, uint32_t base) {
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++) value = value * base + digits[i];
    return value;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 32) return 0;
    GATE(le32(data) * factor == 0x5EEDF00D);
    GATE(crc(data + 4, 6) == 0xC001D00D);
    GATE(in_base(data + 10, 10, 1) == 2345);
    GATE(in_base(data + 20, 6, 31) == 0x6A1B2C3D);
    GATE(be32(data + 26) * factor + le32(data) == 0x0B57AC1E);
    abort();
}
