/* Wraps the allocator, which is glibc's or a sanitizer's, and tells heap.rs what a run allocates and frees.
 *
 * A sanitizer's `malloc` calls `__interceptor_malloc`, which it leaves weak so that a tool can
 * replace it. Its real code is `___interceptor_malloc`, with three underscores. Without a sanitizer,
 * our weak `malloc` is the program's, unless the program defines its own.
 *
 * A second build, with WAYFUZZ_NO_MALLOC, defines none of libc's names. It is for a program whose allocator
 * is in a shared library, which ours would replace only in part, and for a static one: see static_heap.c. */
#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define PAGE_BYTES 4096
/* The low bits of a glibc chunk's size, which hold flags. */
#define CHUNK_FLAGS ((size_t)7)

#define WEAK __attribute__((weak))
#define INTERPOSE(name) WEAK __attribute__((alias("__interceptor_" #name))) __typeof__(name) name

bool wayfuzz_heap_is_watched(void);
bool wayfuzz_heap_request(uint64_t bytes);
void wayfuzz_heap_grant(const volatile void *block, uint64_t bytes, uint64_t usable);
void wayfuzz_heap_release(const volatile void *block, uint64_t usable);

/* These are weak, so that a static program with its own allocator does not link glibc's as well. */
WEAK void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t) WEAK, *__libc_realloc(void *, size_t) WEAK;
WEAK void *__libc_memalign(size_t, size_t), __libc_free(void *) WEAK;
WEAK int mallopt(int, int);
WEAK void *___interceptor_malloc(size_t), *___interceptor_calloc(size_t, size_t) WEAK;
WEAK void *___interceptor_realloc(void *, size_t), *___interceptor_memalign(size_t, size_t) WEAK;
WEAK void *___interceptor_aligned_alloc(size_t, size_t), *___interceptor_valloc(size_t) WEAK;
WEAK void ___interceptor_free(void *);
WEAK int ___interceptor_posix_memalign(void **, size_t, size_t);
WEAK size_t __sanitizer_get_allocated_size_fast(const volatile void *);
WEAK int __sanitizer_get_ownership(const volatile void *);
WEAK int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));

bool wayfuzz_has_sanitizer_heap(void) { return ___interceptor_malloc; }

/* The allocator of the runtime itself, which neither a domain nor a sanitizer sees. */
void *wayfuzz_libc_malloc(size_t bytes) { return (__libc_malloc ? __libc_malloc : malloc)(bytes); }
void *wayfuzz_libc_realloc(void *old, size_t bytes) { return (__libc_malloc ? __libc_realloc : realloc)(old, bytes); }
void wayfuzz_libc_free(void *block) { (__libc_malloc ? __libc_free : free)(block); }

void wayfuzz_libc_mallopt(int option, int value) {
    if (mallopt) mallopt(option, value);
}

/* Calls the allocator that is being wrapped. */
#define REAL(name, ...) (___interceptor_malloc ? ___interceptor_##name(__VA_ARGS__) : __libc_##name(__VA_ARGS__))

/* Set while this thread is reporting to heap.rs, so that what a hook or the unwinder allocates is
 * not counted as the run's. */
static __thread bool is_tracking __attribute__((tls_model("initial-exec")));

bool wayfuzz_is_tracking_heap(void) { return is_tracking; }

/* Returns whether this call of the allocator is to be reported. If so, the caller must clear `is_tracking`. */
static inline bool start_tracking(void) {
    if (!wayfuzz_heap_is_watched() || is_tracking) return false;
    is_tracking = true;
    return true;
}

/* Returns the number of bytes that the allocator has set aside for a block. */
static inline size_t usable_size(const volatile void *block) {
    if (!block) return 0;
    /* This reads glibc's chunk header, since `malloc_usable_size` might belong to another allocator. */
    if (!___interceptor_malloc) return ((const size_t *)block)[-1] & ~CHUNK_FLAGS;
    /* Asking for the size of a bad pointer is an error, and would hide the sanitizer's report of the bad free. */
    return __sanitizer_get_ownership(block) ? __sanitizer_get_allocated_size_fast(block) : 0;
}

/* Reports the result of a request for `bytes`, and returns the block. */
static inline void *finish_tracking(void *block, uint64_t bytes) {
    /* A sanitizer's block has the size that was asked for, unless that is zero. Looking it up is slow. */
    bool is_exact = ___interceptor_malloc && block && bytes;
    wayfuzz_heap_grant(block, bytes, is_exact ? bytes : usable_size(block));
    is_tracking = false;
    if (!block) errno = ENOMEM;
    return block;
}

/* Makes the allocator's `call`, unless it is part of a run and would go past the memory limit. */
#define ALLOCATE(bytes, call) \
    (start_tracking() ? finish_tracking(wayfuzz_heap_request(bytes) ? (call) : NULL, bytes) : (call))

/* The assembler's name for a function in libFuzzer's namespace. GNU as, unlike clang's own, needs it in quotes. */
#ifdef __clang__
#define IN_FUZZER(name) __asm__("fuzzer::" #name)
#else
#define IN_FUZZER(name) __asm__("\"fuzzer::" #name "\"")
#endif

/* Starts the definition of a wrapper. Its body is a function of its own, which is reached by a jump, so the frame that
 * it leaves in a sanitizer's stacks has a name that ClusterFuzz ignores. See IN_FUZZER in driver.c. */
#define WRAP(type, name, parameters, arguments)                                     \
    __attribute__((noinline)) static type wrap_##name parameters IN_FUZZER(name); \
    type __interceptor_##name parameters { return wrap_##name arguments; }          \
    static type wrap_##name parameters

/* glibc has these only under names that we replace. A sanitizer's own check their arguments, and head its stacks. */
#define ALIGNED(name, alignment, bytes, ...) \
    ALLOCATE(bytes, ___interceptor_##name ? ___interceptor_##name(__VA_ARGS__) : REAL(memalign, alignment, bytes))

WRAP(void *, malloc, (size_t bytes), (bytes)) { return ALLOCATE(bytes, REAL(malloc, bytes)); }
WRAP(void *, valloc, (size_t bytes), (bytes)) { return ALIGNED(valloc, PAGE_BYTES, bytes, bytes); }

WRAP(void *, memalign, (size_t alignment, size_t bytes), (alignment, bytes)) {
    return ALLOCATE(bytes, REAL(memalign, alignment, bytes));
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes)) {
    return ALIGNED(aligned_alloc, alignment, bytes, alignment, bytes);
}

WRAP(void *, calloc, (size_t count, size_t size), (count, size)) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    return ALLOCATE(bytes, REAL(calloc, count, size));
}

WRAP(int, posix_memalign, (void **result, size_t alignment, size_t bytes), (result, alignment, bytes)) {
    int error = ENOMEM;
    if (___interceptor_posix_memalign) {
        ALLOCATE(bytes, (error = ___interceptor_posix_memalign(result, alignment, bytes)) ? NULL : *result);
        return error;
    }
    if (alignment < sizeof(void *) || (alignment & (alignment - 1))) return EINVAL;
    void *block = wrap_memalign(alignment, bytes);
    if (block) *result = block;
    return block ? 0 : error;
}

WRAP(void *, realloc, (void *old, size_t bytes), (old, bytes)) {
    if (!start_tracking()) return REAL(realloc, old, bytes);
    if (old) wayfuzz_heap_release(old, usable_size(old));
    return finish_tracking(wayfuzz_heap_request(bytes) ? REAL(realloc, old, bytes) : NULL, bytes);
}

static void on_free(const volatile void *block) {
    if (!block || !start_tracking()) return;
    wayfuzz_heap_release(block, usable_size(block));
    is_tracking = false;
}

/* A sanitizer's `free` has `on_free` as its hook. The program calls it directly, unless it is in a shared library. */
void wayfuzz_free(void *block) {
    if (___interceptor_free) return ___interceptor_free(block);
    on_free(block);
    __libc_free(block);
}

/* The wrapper compares this with the `malloc` of a linked program. It is exported, so stripping leaves it.
 * It has no size, so that a stack trace still says `malloc`. */
__asm__(".globl wayfuzz_malloc\n.set wayfuzz_malloc, __interceptor_malloc\n.size wayfuzz_malloc, 0");

#ifndef WAYFUZZ_NO_MALLOC
WEAK __attribute__((alias("wayfuzz_free"))) __typeof__(free) free;
INTERPOSE(malloc);
INTERPOSE(calloc);
INTERPOSE(realloc);
INTERPOSE(memalign);
INTERPOSE(aligned_alloc);
INTERPOSE(valloc);
INTERPOSE(posix_memalign);
#endif

/* A sanitizer's `new` and `strdup` bypass `malloc`, and are seen only through this hook. It runs too
 * late to make the request fail, so one that is past the limit ends the run. */
static void on_sanitizer_allocation(const volatile void *block, size_t bytes) IN_FUZZER(on_sanitizer_allocation);
static void on_sanitizer_allocation(const volatile void *block, size_t bytes) {
    if (!start_tracking()) return;
    if (!wayfuzz_heap_request(bytes)) abort();
    finish_tracking((void *)block, bytes);
}

__attribute__((constructor(101))) static void hook_sanitizer(void) {
    if (___interceptor_malloc) __sanitizer_install_malloc_and_free_hooks(on_sanitizer_allocation, on_free);
}
