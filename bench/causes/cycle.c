/* A hang: moving the first node to the front links it to itself.
 * Seed: i1i2i3f1i4s */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct node {
    struct node *next;
    int key;
};
static struct node nodes[16], *first;
static int used;
static volatile int sink;

static void insert(int key) {
    if (used == 16) return;
    nodes[used] = (struct node){first, key};
    first = &nodes[used++];
}

static void to_front(int key) {
    struct node *before = NULL, *node = first;
    for (int steps = 0; node && node->key != key; steps++) {
        if (steps == used) return;
        before = node;
        node = node->next;
    }
    if (!node) return;
    if (before) before->next = node->next; /* CAUSE */
    node->next = first;                    /* CAUSE */
    first = node;
}

static void sum(void) {
    for (const struct node *node = first; node; node = node->next) sink += node->key;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    first = NULL;
    used = 0;
    for (size_t i = 0; i < size; i++) {
        if (data[i] == 's') sum();
        if (i + 1 == size) break;
        if (data[i] == 'i') insert(data[++i] & 7);
        else if (data[i] == 'f') to_front(data[++i] & 7);
    }
    return 0;
}
