/* One number, known only by its remainders. */
#include "solving.h"

HARNESS {
    if (size < 4) return 0;
    uint32_t serial = read32(data);
    if ((serial % 1009 == 417) & (serial % 1013 == 88) & (serial % 1019 == 960)) abort();
    return 0;
}
