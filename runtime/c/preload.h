/* What the libraries that the engine preloads have in common. */
#pragma once
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* A function that one of ours stands in front of. The linker gathers them all in one array. */
struct next_function {
    const char *name;
    void *address;
};
extern struct next_function __start_next_functions[] __attribute__((visibility("hidden"))),
    __stop_next_functions[] __attribute__((visibility("hidden")));

static inline void *address_of_next(struct next_function *function) {
    if (!function->address) function->address = dlsym(RTLD_NEXT, function->name);
    return function->address;
}

#define NEXT(name)                                                                                  \
    ({                                                                                              \
        static struct next_function next __attribute__((section("next_functions"))) = {#name, NULL}; \
        (__typeof__(name) *)address_of_next(&next);                                                 \
    })

/* Looks all of them up, which each forked run would otherwise do again. */
static inline void find_next_functions(void) {
    for (struct next_function *each = __start_next_functions; each < __stop_next_functions; each++) address_of_next(each);
    /* An old libc lacks some, and the program is not to see that error. */
    dlerror();
}

/* Takes a library out of LD_PRELOAD, so that the programs which the target starts run as they would without us. */
static inline void stop_preloading(const char *path) {
    char *list = getenv("LD_PRELOAD"), *ours = list ? strstr(list, path) : NULL;
    if (!ours) return;
    const char *rest = ours + strlen(path);
    if (*rest == ':') rest++;
    memmove(ours, rest, strlen(rest) + 1);
    if (!*list) unsetenv("LD_PRELOAD");
}
