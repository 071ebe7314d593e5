/* The bugs that injected.py plants. With JUDGE, it is a program that runs one file, and names each bug that this sets off. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The four bytes at a place, or zero if they would reach into a page that may not be there. */
__attribute__((unused)) static uint32_t bytes_at(const char *place) {
    uint32_t value = 0;
    if ((uintptr_t)place % 4096 <= 4096 - sizeof value) memcpy(&value, place, sizeof value);
    return value;
}

#ifdef JUDGE
#define SET_OFF(number) (printf("%d\n", number), exit(0))

void note_place(int number, const char *place) { printf("%d %08x\n", number, __builtin_bswap32(bytes_at(place))); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
    static uint8_t input[1 << 20];
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    return !file || LLVMFuzzerTestOneInput(input, fread(input, 1, sizeof input, file));
}
#else
#define SET_OFF(number) abort()
#endif

#define BUG(number, value) \
    void bug_##number(const char *place) { if (bytes_at(place) == value) SET_OFF(number); }
