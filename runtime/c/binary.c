/* Leads a program with no source into the runtime, which is then a preloaded library: at its start, at each call
 * of the allocator, and where it starts another program. */
#define _GNU_SOURCE
#include "preload.h"
#include <malloc.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

typedef int main_function(int, char **, char **);
int __libc_start_main(main_function *, int, char **, void *, void *, void *, void *);

void wayfuzz_load_probes(__typeof__(dlopen) *open_library);
void wayfuzz_fork_early_if_asked(void), wayfuzz_fork_here(void), wayfuzz_note_other_program(void);
void wayfuzz_execute_if_blind(char **arguments);
void wayfuzz_count_request(uint64_t bytes, const void *return_slot);
bool wayfuzz_is_tracking_heap(void);

static main_function *programs_main;

static int fork_before_main(int count, char **arguments, char **environment) {
    wayfuzz_fork_here();
    wayfuzz_execute_if_blind(arguments);
    return programs_main(count, arguments, environment);
}

/* A program's first instructions call this. Its libraries' constructors have run by then, and its own have not. */
int __libc_start_main(main_function *start, int count, char **arguments, void *init, void *fini, void *loader_fini, void *stack_end) {
    stop_preloading("/proc/self/fd/205");
    wayfuzz_load_probes(dlopen);
    wayfuzz_fork_early_if_asked();
    programs_main = start;
    return NEXT(__libc_start_main)(fork_before_main, count, arguments, init, fini, loader_fini, stack_end);
}

#define STARTS(name, parameters, arguments) \
    int name parameters {                   \
        wayfuzz_note_other_program();       \
        return NEXT(name) arguments;        \
    }
typedef char *const words[];
STARTS(execv, (const char *path, words command), (path, command))
STARTS(execvp, (const char *path, words command), (path, command))
STARTS(execve, (const char *path, words command, words environment), (path, command, environment))
STARTS(posix_spawnp, (pid_t *child, const char *path, const posix_spawn_file_actions_t *files, const posix_spawnattr_t *how, words command, words environment),
       (child, path, files, how, command, environment))

/* heap.c can wrap only glibc's allocator. A library such as jemalloc or ASan's is left to itself. */
static bool has_glibcs_allocator(void) {
    void *__libc_malloc(size_t);
    static enum { UNKNOWN, GLIBC, OTHER } allocator;
    if (allocator == UNKNOWN) {
        /* `dlsym` may allocate. */
        allocator = GLIBC;
        if (NEXT(malloc) != __libc_malloc) allocator = OTHER;
    }
    return allocator == GLIBC;
}

#define WRAP(result, name, parameters, arguments, bytes)                                                \
    result __interceptor_##name parameters;                                                             \
    result name parameters {                                                                            \
        if (!has_glibcs_allocator()) return NEXT(name) arguments;                                       \
        if (!wayfuzz_is_tracking_heap()) wayfuzz_count_request(bytes, (void **)__builtin_frame_address(0) + 1); \
        return __interceptor_##name arguments;                                                          \
    }

static uint64_t product(size_t count, size_t size) {
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

WRAP(void *, malloc, (size_t bytes), (bytes), bytes)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), product(count, size))
WRAP(void *, memalign, (size_t alignment, size_t bytes), (alignment, bytes), bytes)
WRAP(void *, aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes), bytes)
WRAP(void *, valloc, (size_t bytes), (bytes), bytes)
WRAP(void *, realloc, (void *old, size_t bytes), (old, bytes), bytes)
WRAP(int, posix_memalign, (void **block, size_t alignment, size_t bytes), (block, alignment, bytes), bytes)

void free(void *block) {
    void wayfuzz_free(void *);
    (has_glibcs_allocator() ? wayfuzz_free : NEXT(free))(block);
}
