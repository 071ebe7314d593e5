/* Units that lengthen: a run of "~" is closed by the next run of the same length, which is looked for
 * to the end. Equal runs close at once. Score: bytes looked ahead, which grows as the size to the 1.5. */
#include "puzzle.h"

static size_t run_at(const uint8_t *data, size_t size, size_t at) {
    size_t end = at;
    while (end < size && data[end] == '~') end++;
    return end - at;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (size_t at = 0; at < size; at++) {
        size_t length = run_at(data, size, at), ahead = at + length;
        if (length == 0) continue;
        for (size_t other; ahead < size && (other = run_at(data, size, ahead)) != length; ahead += other + 1) SCORE(other + 1);
        at = (ahead < size ? ahead : at) + length;
        KEEP(at);
    }
    return 0;
}
