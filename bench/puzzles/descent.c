/* Stack: a recursive descent into "(a" with no limit on its depth. Score: calls. */
#include "puzzle.h"

static const uint8_t *expression(const uint8_t *at, const uint8_t *end) {
    SCORE(1);
    if (end - at < 2 || at[0] != '(' || at[1] != 'a') return at;
    at = expression(at + 2, end);
    return at < end && *at == ')' ? at + 1 : at;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KEEP(expression(data, data + size));
    return 0;
}
