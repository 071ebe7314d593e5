/* What the runtime uses of glibc that its older releases lack. OSS-Fuzz's default images have 2.31. */
#include <unistd.h>

#define WEAK __attribute__((weak))

/* These came in 2.32 and 2.34. */
WEAK extern char __libc_single_threaded;
WEAK pid_t _Fork(void);

/* A flag that glibc clears before it starts a second thread, or null if this glibc has none. */
char *const wayfuzz_single_threaded = &__libc_single_threaded;

/* Forks a process that has one thread. `_Fork` takes none of libc's locks, each of which costs both processes
 * a copied page. */
pid_t wayfuzz_quick_fork(void) { return _Fork ? _Fork() : fork(); }
