/* An index out of bounds: the check of a colour lets one too many through.
 * Seed: C1PC5PMxC3P */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { COLOURS = 12 };
struct pen {
    unsigned colour, x;
};
unsigned palette[COLOURS];
static volatile unsigned sink;

static void choose(struct pen *pen, uint8_t code) {
    unsigned colour = code & 31;
    if (colour > COLOURS) return; /* CAUSE */
    pen->colour = colour;         /* CAUSE */
}

static void move(struct pen *pen, uint8_t distance) {
    pen->x += distance;
    if (pen->x > 200) pen->x = 0;
}

static void paint(const struct pen *pen) {
    if (pen->x & 1) sink++;
    sink += palette[pen->colour];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct pen pen = {0, 0};
    for (size_t i = 0; i < size; i++) {
        if (data[i] == 'P') paint(&pen);
        if (i + 1 == size) break;
        if (data[i] == 'C') choose(&pen, data[++i]);
        else if (data[i] == 'M') move(&pen, data[++i]);
    }
    return 0;
}
