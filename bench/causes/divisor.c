/* A division by zero: halving the rate rounds it down to nothing.
 * Seed: r8c2hpr6p */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct format {
    unsigned rate, channels, frames;
};
static volatile unsigned sink;

static void configure(struct format *format, uint8_t option, uint8_t digit) {
    if (option == 'r' && digit > '0' && digit <= '9') format->rate = digit - '0';
    if (option == 'c' && digit > '0' && digit <= '8') format->channels = digit - '0';
    if (option == 'f') format->frames += digit;
}

static void downsample(struct format *format) {
    if (format->channels > 1) format->channels--;
    format->rate /= 2; /* CAUSE */
}

static void play(const struct format *format) {
    for (unsigned channel = 0; channel < format->channels; channel++)
        sink = format->frames / format->rate;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct format format = {8, 1, 100};
    for (size_t i = 0; i < size; i++) {
        if (data[i] == 'h')
            downsample(&format);
        else if (data[i] == 'p')
            play(&format);
        else if (i + 1 < size)
            configure(&format, data[i], data[i + 1]);
    }
    return 0;
}
