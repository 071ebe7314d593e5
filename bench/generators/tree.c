/* Generates binary trees, of which the search trees are valid: the task of RLCheck's paper.
 * It notes each distinct one in the file that TALLY names, after two words that count runs and trees.
 * With BLIND, it is a program that draws from random bytes instead. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wayfuzz/gen.h>

enum { DEEPEST = 4, LARGEST = 10, SLOTS = 1 << 22 };

struct tree { uint64_t hash; bool is_ordered; };

static void node(dsf_gen *gen, struct tree *tree, int depth, int low, int high) {
    DSF_GEN_PART(gen, "node") {
        int value = (int)dsf_gen_range(gen, 0, LARGEST);
        tree->is_ordered &= low <= value && value <= high;
        tree->hash = (tree->hash ^ (uint64_t)(1 + value + 16 * depth)) * 0x9e3779b97f4a7c15;
        if (depth < DEEPEST && dsf_gen_bool(gen)) node(gen, tree, depth + 1, low, value - 1);
        if (depth < DEEPEST && dsf_gen_bool(gen)) node(gen, tree, depth + 1, value + 1, high);
    }
}

__attribute__((noinline, disable_sanitizer_instrumentation)) static void tally(struct tree tree) {
    static uint64_t *words;
    if (!words) {
        int file = open(getenv("TALLY"), O_RDWR | O_CREAT, 0600);
        if (ftruncate(file, 8 * (2 + SLOTS))) abort();
        words = mmap(0, 8 * (2 + SLOTS), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    /* Whatever the engine runs again counts as a run too. */
    if (words[0] == strtoull(getenv("RUNS"), 0, 10)) return;
    words[0]++;
    size_t slot = tree.hash >> 42;
    while (words[2 + slot] && words[2 + slot] != tree.hash) slot = (slot + 1) % SLOTS;
    if (tree.is_ordered && !words[2 + slot]) words[2 + slot] = tree.hash, words[1]++;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    dsf_gen gen = dsf_gen_start(data, size);
    struct tree tree = {1, true};
    node(&gen, &tree, 0, 0, LARGEST);
    DSF_ASSUME(tree.is_ordered);
    tally(tree);
    return 0;
}

#ifdef BLIND
int main(int argc, char **argv) {
    srand(argc > 1 ? atoi(argv[1]) : 1);
    for (long runs = atol(getenv("RUNS")); runs > 0; runs--) {
        uint8_t bytes[128];
        for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)rand();
        LLVMFuzzerTestOneInput(bytes, sizeof bytes);
    }
}
#endif
