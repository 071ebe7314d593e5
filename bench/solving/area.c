/* Three fields, tied by two products. */
#include "solving.h"

HARNESS {
    if (size < 6) return 0;
    uint32_t width = read16(data), height = read16(data + 2), depth = read16(data + 4);
    if (width * height == 40009u * 51001u && height * depth + width == 51001u * 30011u + 40009u) abort();
    return 0;
}
