/* No bomb: the look-ahead, the recursion and the copies each grow only up to a limit. Score: steps. */
#include "puzzle.h"

enum { LONGEST_LOOK = 3000, DEEPEST = 5000, LONGEST_COPY = 1000 };

static size_t nest(const uint8_t *data, size_t size, size_t depth) {
    if (depth == size || depth == DEEPEST || data[depth] != '(') return depth;
    size_t reached = nest(data, size, depth + 1);
    KEEP(reached);
    return reached;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KEEP(nest(data, size, 0));
    void *copies[LONGEST_COPY];
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '/' && count < LONGEST_COPY) copies[count] = malloc(count + 1), count++;
        if (data[i] != '<') continue;
        for (size_t end = i; end < size && end < i + LONGEST_LOOK && data[end] != '>'; end++) {
            KEEP(end);
            SCORE(1);
        }
    }
    KEEP(copies);
    while (count > 0) free(copies[--count]);
    return 0;
}
