/* A null pointer: a field that starts with its colon is kept, without a name.
 * Seed: host:a;port:80;path:x; */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct field {
    const uint8_t *name, *value;
    size_t name_length;
};
static volatile unsigned sink;

static int split(struct field *field, const uint8_t *start, const uint8_t *end) {
    const uint8_t *colon = memchr(start, ':', end - start);
    if (!colon) return 0;
    field->value = colon + 1;
    field->name_length = colon - start;
    if (colon == start) {    /* CAUSE */
        field->name = NULL;  /* CAUSE */
        return 1;
    }
    while (*start == ' ' && start + 1 < colon) {
        start++;
        field->name_length--;
    }
    field->name = start;
    return 1;
}

static void count_field(const struct field *field) {
    if (field->value[0] == ';') return;
    if (field->name[0] == 'p') sink++;
    if (field->name_length > 4) sink += 2;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct field fields[16];
    size_t count = 0, start = 0;
    for (size_t i = 0; i < size && count < 16; i++) {
        if (data[i] != ';') continue;
        count += split(&fields[count], data + start, data + i);
        start = i + 1;
    }
    for (size_t i = 0; i < count; i++) count_field(&fields[i]);
    return 0;
}
