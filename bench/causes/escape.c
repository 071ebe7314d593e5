/* A heap overflow: the pass that measures a text counts one escape short.
 * Seed: a <b> & c */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static size_t measure(const uint8_t *text, size_t size) {
    size_t length = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '<' || text[i] == '>')
            length += 4;
        else if (text[i] == '&')
            length += 5;
        else if (text[i] == '"') /* CAUSE */
            length += 5;         /* CAUSE */
        else
            length += 1;
    }
    return length;
}

static char *append(char *to, const char *text) {
    while (*text) *to++ = *text++;
    return to;
}

static void escape(char *to, const uint8_t *text, size_t size) {
    static const char *const entities[256] = {['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['"'] = "&quot;"};
    for (size_t i = 0; i < size; i++) {
        if (entities[text[i]])
            to = append(to, entities[text[i]]);
        else
            *to++ = (char)text[i];
    }
    *to = 0;
}

char *volatile escaped;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    escaped = malloc(measure(data, size) + 1);
    escape(escaped, data, size);
    free(escaped);
    return 0;
}
