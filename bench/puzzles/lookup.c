/* Two parts that are each linear alone: "d" defines an entry until the first "?", and each "?" looks
 * through them all. Score: entries looked at. */
#include "puzzle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t entries = 0, at = 0;
    for (; at < size && data[at] != '?'; at++) entries += data[at] == 'd';
    for (; at < size; at++) {
        if (data[at] != '?') continue;
        for (size_t entry = 0; entry < entries; entry++) {
            KEEP(entry);
            SCORE(1);
        }
    }
    return 0;
}
