/* A CRC by table, which must have a value that is nowhere in the input. */
#include "solving.h"

HARNESS {
    static uint32_t table[256];
    for (uint32_t i = table[1] ? 256 : 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    if (size < 4) return 0;
    uint32_t crc = ~0u;
    for (int i = 0; i < 4; i++) crc = table[(crc ^ data[i]) & 255] ^ crc >> 8;
    if (crc * crc + crc == 0xdeadbeefu * 0xdeadbeefu + 0xdeadbeefu) abort();
    return 0;
}
