/* Leads a static program's calls of the allocator into heap.c.
 *
 * There, glibc's `malloc` would replace a weak one of ours. So the linker gets `--wrap` for each function,
 * and sends a call of `malloc` to `__wrap_malloc`, and one of `__real_malloc` to the allocator. */
#include <stddef.h>

#define WEAK __attribute__((weak))

/* This is not weak, so that the allocator is linked. */
void *__real_malloc(size_t);
/* A name of glibc's `malloc` that other allocators do not imitate, as some do `__libc_malloc`. */
WEAK void *__malloc(size_t);

/* heap.c can measure the blocks of glibc's allocator alone, so another one is called directly. */
#define WRAP(result, name, ours, parameters, arguments) \
    result ours parameters;                             \
    WEAK result __real_##name parameters;               \
    WEAK result __wrap_##name parameters { return (__malloc ? ours : __real_##name) arguments; }

void *__interceptor_malloc(size_t);
/* The wrapper compares this with `__wrap_malloc`, which the target may define too. */
void *wayfuzz_wrap_malloc(size_t bytes) { return (__malloc ? __interceptor_malloc : __real_malloc)(bytes); }
WEAK __attribute__((alias("wayfuzz_wrap_malloc"))) void *__wrap_malloc(size_t);

WRAP(void, free, wayfuzz_free, (void *block), (block))
WRAP(void *, calloc, __interceptor_calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, __interceptor_realloc, (void *old, size_t bytes), (old, bytes))
WRAP(void *, memalign, __interceptor_memalign, (size_t alignment, size_t bytes), (alignment, bytes))
WRAP(void *, aligned_alloc, __interceptor_aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
WRAP(void *, valloc, __interceptor_valloc, (size_t bytes), (bytes))
WRAP(int, posix_memalign, __interceptor_posix_memalign, (void **result, size_t alignment, size_t bytes), (result, alignment, bytes))
