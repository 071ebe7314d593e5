/* A leak: a key that is set twice loses its first value.
 * Seed: a=one,b=two,c=x, */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static char *values[8];
static volatile size_t sink;

static char *copy(const uint8_t *text, size_t length) {
    char *value = calloc(length + 1, 1);
    memcpy(value, text, length);
    return value;
}

static void set(int key, char *value) {
    if (value[0] == '#') {
        free(value);
        return;
    }
    if (values[key]) /* CAUSE */
        sink++;      /* CAUSE */
    values[key] = value;
}

static void clear(void) {
    for (int key = 0; key < 8; key++) {
        if (values[key]) sink += strlen(values[key]);
        free(values[key]);
        values[key] = NULL;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t start = 0;
    for (size_t i = 0; i < size; i++) {
        if (data[i] != ',') continue;
        if (i - start >= 2 && data[start + 1] == '=') set(data[start] & 7, copy(data + start + 2, i - start - 2));
        start = i + 1;
    }
    clear();
    return 0;
}
