/* `empty` as a program that reads standard input, so its runs per second are the cost of a fork. */
#include <unistd.h>
#include "puzzle.h"

int main(void) {
    uint8_t data[64];
    if (read(0, data, sizeof data) > 0 && data[0] & 1) KEEP(data[0]);
    return 0;
}
