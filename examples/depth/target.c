/* Each level of nesting opens with a tag of its own, and the parser has room for 60. */
#include <assert.h>
#include <stddef.h>
#include <stdint.h>

static void parse(const uint8_t *data, size_t size, uint32_t level) {
    assert(level < 60);
    if (size > 0 && data[0] % 8 == level * level * 2654435761u >> 29) parse(data + 1, size - 1, level + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    parse(data, size, 0);
    return 0;
}
