// Keeps the inputs that take a server from one reply code to another for the first time, as AFLNet does.
#include <wayfuzz/domain.h>

DSF_NEW(transitions, 1 << 16, DSF_REDUCE_MAX, 0);
static uint8_t last;

DSF_ON_RUN_START() { last = 0; }
DSF_ON_REPLY(bytes, length) {
    uint8_t code = length < 3 ? 0 : 100 * bytes[0] + 10 * bytes[1] + bytes[2];
    DSF_SET(transitions, last << 8 | code, 1);
    last = code;
}
