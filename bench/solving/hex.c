/* Two numbers in hex digits, which branches decode, and their product. */
#include "solving.h"

static int digit(uint8_t letter) {
    if (letter >= '0' && letter <= '9') return letter - '0';
    if (letter >= 'a' && letter <= 'f') return letter - 'a' + 10;
    if (letter >= 'A' && letter <= 'F') return letter - 'A' + 10;
    return -1;
}

HARNESS {
    if (size < 8) return 0;
    uint32_t value = 0;
    for (int i = 0; i < 8; i++) {
        int next = digit(data[i]);
        if (next < 0) return 0;
        value = value << 4 | next;
    }
    if ((value >> 16) * (value & 0xffff) == 0xc1abu * 0xe3f5u) abort();
    return 0;
}
