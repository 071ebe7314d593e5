/* Heap: each "/" keeps its own copy of the whole path before it. Score: bytes live at the end. */
#include "puzzle.h"

static void *xmalloc(size_t bytes) {
    void *block = malloc(bytes);
    if (!block) abort();
    return block;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    void **copies = xmalloc((size + 1) * sizeof *copies);
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        if (data[i] == '/') copies[count++] = xmalloc(i + 1), SCORE(i + 1);
    KEEP(copies);
    while (count > 0) free(copies[--count]);
    free(copies);
    return 0;
}
