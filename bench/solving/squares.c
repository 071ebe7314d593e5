/* Two fields on a curve, modulo 2^32. */
#include "solving.h"

HARNESS {
    if (size < 8) return 0;
    uint32_t x = read32(data), y = read32(data + 4);
    if (x * x * x + 7 * x - y * y == 0x6b1d2f47 && (x ^ y) >> 20 == 0x5a5) abort();
    return 0;
}
