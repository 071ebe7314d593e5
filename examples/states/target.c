/* A handshake driven by a table, so every state runs the same code. A wrong message starts it over. */
#include <assert.h>
#include <stddef.h>
#include <stdint.h>

static const uint8_t EXPECTED[] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3, 8, 4};

static int next_state(int state, uint8_t message) { return (state + 1) * (message % 16 == EXPECTED[state]); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int state = 0;
    for (size_t i = 0; i < size && state < 20; i++) state = next_state(state, data[i]);
    assert(state < 20);
    return 0;
}
