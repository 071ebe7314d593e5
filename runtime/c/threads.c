/* Gives each new thread a stack for signal handlers, so that they work after its own stack has overflowed.
 * A sanitizer's `pthread_create` is linked first, and is used in place of this one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <threads.h>

#define WEAK __attribute__((weak))

/* How many threads can have a signal stack at one time. Any others run without. */
#define SIGNAL_STACKS 128
#define SIGNAL_STACK_BYTES (256 << 10)

typedef int create_function(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* The claim on one signal stack, with what its thread is to run. */
struct slot {
    atomic_bool is_taken;
    void *(*start)(void *);
    void *argument;
};

static struct slot slots[SIGNAL_STACKS];
/* The memory of all signal stacks, or null before `wayfuzz_prepare_threads`. */
static char *_Atomic stacks;
/* Its destructor frees a thread's slot, however the thread ends. */
static pthread_key_t slot_key;

/* A static program has no `dlsym` that works. There, naming `thrd_create` links glibc's function under this name. */
WEAK create_function __pthread_create;
__attribute__((used)) static __typeof__(thrd_create) *const links_pthread_create = thrd_create;

static create_function *real_create(void) {
    static create_function *_Atomic real;
    if (!real) real = __pthread_create ? __pthread_create : (create_function *)dlsym(RTLD_NEXT, "pthread_create");
    return real;
}

static void free_slot(void *slot) {
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    ((struct slot *)slot)->is_taken = false;
}

/* Does once what would otherwise be done in each forked run. */
void wayfuzz_prepare_threads(void) {
    real_create();
    if (stacks || pthread_key_create(&slot_key, free_slot)) return;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *memory = mmap(NULL, (size_t)SIGNAL_STACKS * SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory != MAP_FAILED) stacks = memory;
}

static void *wayfuzz_start_thread(void *claimed) {
    struct slot *slot = claimed;
    stack_t ours = {.ss_sp = stacks + (slot - slots) * SIGNAL_STACK_BYTES, .ss_size = SIGNAL_STACK_BYTES}, old;
    void *(*start)(void *) = slot->start, *argument = slot->argument;
    if (!sigaltstack(&ours, &old) && !(old.ss_flags & SS_DISABLE)) {
        /* A sanitizer that is a shared library has given it one, and will unmap whichever it finds. */
        sigaltstack(&old, NULL);
        slot->is_taken = false;
    } else {
        pthread_setspecific(slot_key, slot);
    }
    return start(argument);
}

WEAK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
    for (struct slot *slot = slots; stacks && slot < slots + SIGNAL_STACKS; slot++) {
        if (slot->is_taken || atomic_exchange(&slot->is_taken, true)) continue;
        slot->start = start;
        slot->argument = argument;
        int error = real_create()(thread, attributes, wayfuzz_start_thread, slot);
        if (error) slot->is_taken = false;
        return error;
    }
    return real_create()(thread, attributes, start, argument);
}
