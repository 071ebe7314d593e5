/* An oom: the size of a padded record wraps below zero.
 * Seed: R5abcdeP9abcdefghiR2ab */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct record {
    const uint8_t *body;
    uint32_t length;
};
void *volatile kept;

static size_t read_record(struct record *record, const uint8_t *data, size_t size) {
    if (size < 2) return 0;
    size_t stored = data[1] & 15;
    if (stored > size - 2) return 0;
    record->body = data + 2;
    record->length = (uint32_t)stored;
    if (data[0] == 'P')       /* CAUSE */
        record->length -= 4;  /* CAUSE */
    else if (data[0] != 'R')
        return 0;
    return stored + 2;
}

static void store(const struct record *record) {
    if (record->length == 0) return;
    char *copy = malloc(record->length);
    if (!copy) return;
    copy[0] = (char)record->body[-1];
    kept = copy;
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct record records[8];
    size_t count = 0, used;
    while (count < 8 && (used = read_record(&records[count], data, size)) > 0) {
        data += used;
        size -= used;
        count++;
    }
    for (size_t i = 0; i < count; i++) store(&records[i]);
    return 0;
}
