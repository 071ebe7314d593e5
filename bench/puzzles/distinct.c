/* A unit with a counter: keys end with ";", and each is compared with every distinct key before it.
 * Score: comparisons. */
#include "puzzle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint64_t *keys = malloc((size + 1) * sizeof *keys), key = 0;
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        if (data[i] != ';') {
            key = key << 8 | data[i];
            continue;
        }
        size_t known = 0;
        while (known < count && keys[known] != key) known++, SCORE(1);
        if (known == count) keys[count++] = key;
        key = 0;
    }
    free(keys);
    return 0;
}
