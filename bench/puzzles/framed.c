/* A prefix, a unit and a suffix, with the work inside libc: between "BEGIN" and "END", each "%"
 * is taken out by moving all that follows it. Score: bytes moved. */
#include "puzzle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 8 || memcmp(data, "BEGIN", 5) != 0 || memcmp(data + size - 3, "END", 3) != 0) return 0;
    uint8_t *text = memcpy(malloc(size), data, size);
    for (size_t i = 5; i < size; i++) {
        if (text[i] != '%') continue;
        memmove(text + i, text + i + 1, --size - i);
        SCORE(size - i);
        i--;
    }
    KEEP(text);
    free(text);
    return 0;
}
