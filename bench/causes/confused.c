/* A type confusion: taking the length of a text leaves a number that is still marked as a text.
 * Seed: nn+psn+pn#p */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct value {
    int is_text;
    union {
        long number;
        const char *text;
    };
};
static struct value stack[16];
static int depth;
static volatile long sink;

static void push(struct value value) {
    if (depth < 16) stack[depth++] = value;
}

static void add(void) {
    if (depth < 2) return;
    struct value *left = &stack[depth - 2], *right = &stack[--depth];
    if (!left->is_text && !right->is_text)
        left->number += right->number;
    else if (!left->is_text)
        *left = *right;
}

static void length(void) {
    if (depth == 0) return;
    struct value *top = &stack[depth - 1];
    if (top->is_text)                              /* CAUSE */
        top->number = 1 + (top->number & 1);       /* CAUSE */
}

static void print(void) {
    if (depth == 0) return;
    depth--;
    sink = stack[depth].is_text ? stack[depth].text[0] : stack[depth].number;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    depth = 0;
    for (size_t i = 0; i < size; i++) {
        switch (data[i]) {
        case 'n': push((struct value){.number = (long)i}); break;
        case 's': push((struct value){.is_text = 1, .text = "text"}); break;
        case '+': add(); break;
        case '#': length(); break;
        case 'p': print(); break;
        }
    }
    return 0;
}
