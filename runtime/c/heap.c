/* Stands in front of the allocator, glibc's or a sanitizer's, and tells heap.rs what a run asks of it.
 *
 * A sanitizer's `malloc` calls `__interceptor_malloc`, which it leaves weak for tools like this
 * one, and keeps its own code under three underscores. Without a sanitizer our weak `malloc` is
 * the program's, unless the program brings another. */
#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define WEAK __attribute__((weak))
#define INTERPOSE(name) WEAK __attribute__((alias("__interceptor_" #name))) __typeof__(name) name

bool wayfuzz_heap_is_watched(void);
bool wayfuzz_heap_request(uint64_t bytes);
void wayfuzz_heap_grant(const volatile void *block, uint64_t bytes, uint64_t usable);
void wayfuzz_heap_release(const volatile void *block, uint64_t usable);

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);
WEAK void *___interceptor_malloc(size_t), *___interceptor_calloc(size_t, size_t) WEAK;
WEAK void *___interceptor_realloc(void *, size_t), *___interceptor_memalign(size_t, size_t) WEAK;
WEAK size_t __sanitizer_get_allocated_size(const volatile void *);
WEAK int __sanitizer_get_ownership(const volatile void *);
WEAK int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));

bool wayfuzz_has_sanitizer_heap(void) { return ___interceptor_malloc; }

#define REAL(name, ...) (___interceptor_malloc ? ___interceptor_##name(__VA_ARGS__) : __libc_##name(__VA_ARGS__))

/* Set inside these functions, so that what a hook or the unwinder allocates is not the run's. */
static __thread bool busy __attribute__((tls_model("initial-exec")));

static inline bool enter(void) { return wayfuzz_heap_is_watched() && !busy && (busy = true); }

static inline size_t usable(const volatile void *block) {
    if (!block) return 0;
    /* glibc's chunk header. `malloc_usable_size` might be that of another allocator in the program. */
    if (!___interceptor_malloc) return ((const size_t *)block)[-1] & ~(size_t)7;
    /* A bad free is the sanitizer's to report. */
    return __sanitizer_get_ownership(block) ? __sanitizer_get_allocated_size(block) : 0;
}

static inline void *leave(void *block, uint64_t bytes) {
    wayfuzz_heap_grant(block, bytes, usable(block));
    busy = false;
    if (!block) errno = ENOMEM;
    return block;
}

#define ALLOCATE(bytes, call) (enter() ? leave(wayfuzz_heap_request(bytes) ? (call) : NULL, bytes) : (call))

void *__interceptor_malloc(size_t bytes) { return ALLOCATE(bytes, REAL(malloc, bytes)); }
void *__interceptor_memalign(size_t alignment, size_t bytes) { return ALLOCATE(bytes, REAL(memalign, alignment, bytes)); }
void *__interceptor_aligned_alloc(size_t alignment, size_t bytes) { return __interceptor_memalign(alignment, bytes); }
void *__interceptor_valloc(size_t bytes) { return __interceptor_memalign(4096, bytes); }

void *__interceptor_calloc(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    return ALLOCATE(bytes, REAL(calloc, count, size));
}

int __interceptor_posix_memalign(void **result, size_t alignment, size_t bytes) {
    if (alignment < sizeof(void *) || (alignment & (alignment - 1))) return EINVAL;
    void *block = __interceptor_memalign(alignment, bytes);
    if (block) *result = block;
    return block ? 0 : ENOMEM;
}

void *__interceptor_realloc(void *old, size_t bytes) {
    if (!enter()) return REAL(realloc, old, bytes);
    if (old) wayfuzz_heap_release(old, usable(old));
    return leave(wayfuzz_heap_request(bytes) ? REAL(realloc, old, bytes) : NULL, bytes);
}

static void note_release(const volatile void *block) {
    if (!block || !enter()) return;
    wayfuzz_heap_release(block, usable(block));
    busy = false;
}

/* Under a sanitizer the program calls the sanitizer's `free`, whose hook is `note_release`. */
WEAK void free(void *block) {
    note_release(block);
    __libc_free(block);
}

INTERPOSE(malloc);
INTERPOSE(calloc);
INTERPOSE(realloc);
INTERPOSE(memalign);
INTERPOSE(aligned_alloc);
INTERPOSE(valloc);
INTERPOSE(posix_memalign);

/* A sanitizer's `new` and `strdup` bypass `malloc`. We hear of them too late to fail them, so the run ends. */
static void note_bypass(const volatile void *block, size_t bytes) {
    if (!enter()) return;
    if (!wayfuzz_heap_request(bytes)) abort();
    leave((void *)block, bytes);
}

__attribute__((constructor(101))) static void hook_sanitizer(void) {
    if (___interceptor_malloc) __sanitizer_install_malloc_and_free_hooks(note_bypass, note_release);
}
