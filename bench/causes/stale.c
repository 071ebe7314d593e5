/* A use after free: shrinking a slot to nothing frees it, and leaves its pointer.
 * Seed: a1w1r1a2s25w2d1r2 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static char *slots[4];
static volatile char sink;

static void release(int slot) {
    free(slots[slot]);
    slots[slot] = NULL;
}

static void resize(int slot, int size) {
    if (!slots[slot]) return;
    if (size == 0) {        /* CAUSE */
        free(slots[slot]);  /* CAUSE */
        return;
    }
    slots[slot] = realloc(slots[slot], size);
}

static void touch(int slot, int writes) {
    if (!slots[slot]) return;
    if (writes)
        slots[slot][0] = 1;
    else
        sink = slots[slot][0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (size_t i = 0; i + 2 < size; i += 2) {
        int slot = data[i + 1] & 3;
        if (data[i] == 'a' && !slots[slot]) slots[slot] = calloc(8, 1);
        if (data[i] == 'd') release(slot);
        if (data[i] == 'r' || data[i] == 'w') touch(slot, data[i] == 'w');
        if (data[i] == 's') resize(slot, data[i++ + 2] & 15);
    }
    for (int slot = 0; slot < 4; slot++) release(slot);
    return 0;
}
