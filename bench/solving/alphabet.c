/* A key in an alphabet of its own, which `strchr` decodes, as a number in base 36. */
#include "solving.h"

HARNESS {
    static const char alphabet[] = "q7w3e9r1t5y0u8i2o6p4asdfghjklzxcvbnm";
    if (size < 7) return 0;
    uint64_t key = 0;
    for (int i = 0; i < 7; i++) {
        const char *found = data[i] ? strchr(alphabet, data[i]) : NULL;
        if (!found) return 0;
        key = key * 36 + (found - alphabet);
    }
    if ((key ^ key >> 7) * 31 == (61234567891 ^ 61234567891 >> 7) * 31) abort();
    return 0;
}
