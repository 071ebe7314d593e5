/* A failed assertion: closing a brace forgets to leave its level.
 * Seed: (a[b]c)(d) */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    char open[32];
    int count, level, words;
};

static void enter(struct parser *parser, char closer) {
    if (parser->count == 32) return;
    parser->open[parser->count++] = closer;
    parser->level++;
}

static void leave(struct parser *parser, char closer) {
    if (parser->count == 0 || parser->open[parser->count - 1] != closer) return;
    parser->count--;
    if (closer == '}') {   /* CAUSE */
        parser->words = 0; /* CAUSE */
        return;
    }
    parser->level--;
}

static void finish(const struct parser *parser) {
    if (parser->count > 0) return;
    if (parser->level != 0) abort();
}

volatile int words;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct parser parser = {0};
    for (size_t i = 0; i < size; i++) {
        char letter = (char)data[i];
        if (letter == '(') enter(&parser, ')');
        else if (letter == '[') enter(&parser, ']');
        else if (letter == '{') enter(&parser, '}');
        else if (letter == ')' || letter == ']' || letter == '}') leave(&parser, letter);
        else if (letter == ' ') parser.words++;
    }
    words = parser.words;
    finish(&parser);
    return 0;
}
