/* Four rounds of additions and rotations over two words. */
#include "solving.h"

HARNESS {
    if (size < 8) return 0;
    uint32_t left = read32(data), right = read32(data + 4);
    for (uint32_t round = 0; round < 4; round++) {
        left = ((left >> 8 | left << 24) + right) ^ (0x9e3779b9 * round);
        right = (right << 3 | right >> 29) ^ left;
    }
    if (left == 0x13579bdf && right == 0x2468ace0) abort();
    return 0;
}
