// A small parser with an option that its harness never sets, and a signature that is hard to guess.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

int allows_macros;

void allow_macros(int is_allowed) { allows_macros = is_allowed; }

static int expand_macro(const uint8_t *text, size_t size) {
    int depth = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '(') depth++;
        if (text[i] == ')') depth--;
        if (depth < 0) return puts("unbalanced");
        if (text[i] == '$') putchar('0' + depth);
    }
    return depth;
}

static int parse(const uint8_t *text, size_t size) {
    if (size > 0 && text[0] == '#') {
        if (allows_macros)
            return expand_macro(text + 1, size - 1);
        return -1;
    }
    if (size >= 6 && memcmp(text, "SIGNED", 6) == 0) {
        printf("a signed document of %zu bytes\n", size);
        return size > 64;
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    parse(data, size);
    return 0;
}
