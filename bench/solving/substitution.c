/* Each byte goes through a table that is made at run time, and then depends on the one before. */
#include "solving.h"

HARNESS {
    static uint8_t table[256];
    for (int i = table[1] ? 256 : 0; i < 256; i++) table[i] = (i * i * 2 + i * 77 + 13) ^ 0x5c;
    if (size < 8) return 0;
    uint64_t word = 0;
    uint8_t last = 0;
    for (int i = 0; i < 8; i++) {
        last = table[(uint8_t)(data[i] + last)];
        word = word * 257 + last;
    }
    if (word == 0x0123456789abcdef) abort();
    return 0;
}
