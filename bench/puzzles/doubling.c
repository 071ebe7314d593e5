/* Exponential expansion: "$" doubles the text so far, and any other byte is appended. Score: its length. */
#include "puzzle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t length = 0;
    for (size_t i = 0; i < size && length < (size_t)1 << 50; i++) length += data[i] == '$' ? length : 1;
    void *text = malloc(length);
    KEEP(text);
    SCORE(length);
    free(text);
    return 0;
}
