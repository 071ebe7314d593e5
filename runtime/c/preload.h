/* What the libraries that the engine preloads have in common. */
#pragma once
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The function of this name that ours stands in front of. */
#define NEXT(name)                                             \
    ({                                                         \
        static __typeof__(name) *next;                         \
        if (!next) next = (__typeof__(next))dlsym(RTLD_NEXT, #name); \
        next;                                                  \
    })

/* Takes a library out of LD_PRELOAD, so that the programs which the target starts run as they would without us. */
static inline void stop_preloading(const char *path) {
    char *list = getenv("LD_PRELOAD"), *ours = list ? strstr(list, path) : NULL;
    if (!ours) return;
    const char *rest = ours + strlen(path);
    if (*rest == ':') rest++;
    memmove(ours, rest, strlen(rest) + 1);
    if (!*list) unsetenv("LD_PRELOAD");
}
