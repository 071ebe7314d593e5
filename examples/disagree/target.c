/* A proxy and a server both read a request's length. Only the server takes a leading zero for octal. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

long parse_in_proxy(const char *text) { return strtol(text, NULL, 10); }
long parse_in_server(const char *text) { return strtol(text, NULL, 0); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char text[16] = {0};
    memcpy(text, data, size < sizeof text ? size : sizeof text - 1);
    parse_in_proxy(text);
    parse_in_server(text);
    return 0;
}
