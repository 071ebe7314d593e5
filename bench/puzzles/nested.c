/* Nesting: once a value is read, each "}" hashes the whole of the group that it closes. Score: bytes hashed. */
#include "puzzle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t depth = 0;
    while (depth < size && data[depth] == '{') depth++;
    if (depth == size || data[depth] != '=') return 0;
    for (size_t end = depth + 1; end < size && data[end] == '}' && depth > 0; end++) {
        uint32_t hash = 0;
        for (size_t i = --depth; i <= end; i++) hash = hash * 31 + data[i], SCORE(1);
        KEEP(hash);
    }
    return 0;
}
