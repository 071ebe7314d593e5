/* A header in base64, which branches decode, with a field that is checked by arithmetic. */
#include "solving.h"

static int sextet(uint8_t letter) {
    if (letter >= 'A' && letter <= 'Z') return letter - 'A';
    if (letter >= 'a' && letter <= 'z') return letter - 'a' + 26;
    if (letter >= '0' && letter <= '9') return letter - '0' + 52;
    return letter == '+' ? 62 : letter == '/' ? 63 : -1;
}

HARNESS {
    uint8_t decoded[12];
    if (size < 16) return 0;
    uint32_t bits = 0;
    for (int i = 0, held = 0, length = 0; i < 16; i++) {
        int next = sextet(data[i]);
        if (next < 0) return 0;
        bits = bits << 6 | next;
        if ((held += 6) >= 8) decoded[length++] = bits >> (held -= 8);
    }
    if (memcmp(decoded, "\x89TOKEN\xfb\xff", 8) == 0 && read32(decoded + 8) * 0x01000193 == 0x811c9dc5) abort();
    return 0;
}
