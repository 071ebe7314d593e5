// Crashes on one password of eight bytes, which it checks a byte at a time. The target for own_stage.rs.
#include <stdint.h>
#include <stdlib.h>

static volatile int depth;
#define EXPECT(at, byte) if (size <= at || data[at] != byte) return 0; depth = at;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    EXPECT(0, 0x93) EXPECT(1, 0x4e) EXPECT(2, 0xd1) EXPECT(3, 0x27)
    EXPECT(4, 0xb8) EXPECT(5, 0x6a) EXPECT(6, 0xc5) EXPECT(7, 0x1d)
    // Each byte that is right takes a new edge, so trying every value of the next byte gets here.
    abort();
}
