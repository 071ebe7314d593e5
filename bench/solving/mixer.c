/* A hash of multiplications and shifts, which has to be undone. */
#include "solving.h"

HARNESS {
    if (size < 4) return 0;
    uint32_t hash = read32(data);
    hash = (hash ^ hash >> 16) * 0x45d9f3b;
    hash = (hash ^ hash >> 13) * 0x119de1f3;
    if ((hash ^ hash >> 16) == 0xc0ffee11) abort();
    return 0;
}
