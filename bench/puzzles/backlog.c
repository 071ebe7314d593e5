/* One repeated unit: each "+" appends to a list by walking it from the head. Score: links followed. */
#include "puzzle.h"

struct node { struct node *next; };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct node *nodes = calloc(size + 1, sizeof *nodes), *spare = nodes + 1;
    for (size_t i = 0; i < size; i++) {
        if (data[i] != '+') continue;
        struct node *last = nodes;
        while (last->next) last = last->next, SCORE(1);
        last->next = spare++;
    }
    free(nodes);
    return 0;
}
