/* Wraps the calls by which a target could hide where it fails: it sets a signal's handler, blocks a
 * signal, or ends its own process. The wrappers are weak, and replace a sanitizer's as those in heap.c do. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WEAK __attribute__((weak))
/* A signal's bit in the kernel's mask. */
#define BIT(signal) (UINT64_C(1) << ((signal) - 1))
/* glibc keeps these two signals for itself, and lets no caller block them. */
#define GLIBC_SIGNALS (BIT(32) | BIT(33))
#define MEMORY_FAULTS (BIT(SIGSEGV) | BIT(SIGBUS))
/* A fault or a probe kills the process if its signal is blocked. SIGURG asks for a hang's stack. */
#define NEVER_BLOCKED (MEMORY_FAULTS | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGTRAP) | BIT(SIGURG))

int wayfuzz_sigaction(int signal, const struct sigaction *action, struct sigaction *old);
void wayfuzz_before_exit(void), wayfuzz_before_kill(void);

int __sigaction(int, const struct sigaction *, struct sigaction *);
WEAK int ___interceptor_sigaction(int, const struct sigaction *, struct sigaction *);
WEAK void ___interceptor__exit(int);
WEAK void __msan_unpoison(const volatile void *, size_t);

/* Calls the `sigaction` that is being wrapped. */
int wayfuzz_real_sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
    /* MemorySanitizer has not seen the runtime fill it in. */
    if (action && __msan_unpoison) __msan_unpoison(action, sizeof *action);
    return (___interceptor_sigaction ? ___interceptor_sigaction : __sigaction)(signal, action, old);
}

int __interceptor_sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
#ifdef WAYFUZZ_BINARY
    /* The handler has probes too. */
    struct sigaction unblocking;
    if (action) {
        unblocking = *action;
        unblocking.sa_mask.__val[0] &= ~NEVER_BLOCKED;
        action = &unblocking;
    }
#endif
    return wayfuzz_sigaction(signal, action, old);
}

#ifdef WAYFUZZ_BINARY
int sigsuspend(const sigset_t *set) {
    uint64_t signals = set->__val[0] & ~GLIBC_SIGNALS & ~NEVER_BLOCKED;
    return syscall(SYS_rt_sigsuspend, &signals, sizeof signals);
}
#endif

static sighandler_t set_handler(int signal, sighandler_t handler, int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old = {0};
    if (handler == SIG_ERR) {
        errno = EINVAL;
        return SIG_ERR;
    }
    return wayfuzz_sigaction(signal, &action, &old) ? SIG_ERR : old.sa_handler;
}

sighandler_t __interceptor_signal(int signal, sighandler_t handler) { return set_handler(signal, handler, SA_RESTART); }

/* What `signal` means in strict ISO C. */
WEAK sighandler_t __sysv_signal(int signal, sighandler_t handler) {
    return set_handler(signal, handler, SA_RESETHAND | SA_NODEFER);
}

__attribute__((noreturn)) void __interceptor__exit(int code) {
    wayfuzz_before_exit();
    if (___interceptor__exit) ___interceptor__exit(code);
    for (;;) syscall(SYS_exit_group, code);
}

WEAK __attribute__((alias("__interceptor_sigaction"))) __typeof__(sigaction) sigaction;
WEAK __attribute__((alias("__interceptor_signal"))) __typeof__(signal) signal;
WEAK __attribute__((alias("__interceptor__exit"))) void _exit(int);
WEAK __attribute__((alias("__interceptor__exit"), noreturn)) void _Exit(int);

WEAK int raise(int signal) {
    if (signal == SIGKILL) wayfuzz_before_kill();
    int error = pthread_kill(pthread_self(), signal);
    if (error) errno = error;
    return error ? -1 : 0;
}

WEAK int kill(pid_t process, int signal) {
    if (signal == SIGKILL && (process == 0 || process == getpid())) wayfuzz_before_kill();
    return syscall(SYS_kill, process, signal);
}

static int change_mask(int how, const uint64_t *signals, void *old) {
    return syscall(SYS_rt_sigprocmask, how, signals, old, sizeof *signals);
}

WEAK int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    if (!set) return change_mask(how, NULL, old);
    uint64_t signals = set->__val[0] & ~GLIBC_SIGNALS;
    if (how != SIG_UNBLOCK) signals &= ~NEVER_BLOCKED;
    return change_mask(how, &signals, old);
}

WEAK int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) { return sigprocmask(how, set, old) ? errno : 0; }

/* Where `wayfuzz_leave_risky_call` jumps to. It is null unless this thread is in `wayfuzz_call_risky`. */
static __thread void **fault_jump __attribute__((tls_model("initial-exec")));

/* Calls a function that may read a bad address, even in a fault's handler. Returns false if it did. */
bool wayfuzz_call_risky(void (*function)(void *), void *argument) {
    void *jump[5]; /* __builtin_setjmp needs five words. */
    void **volatile outer_jump = fault_jump;
    volatile bool has_returned = false;
    /* A signal that the target's handler has raised again must wait until this is done. */
    uint64_t pending = 0, old_mask;
    syscall(SYS_rt_sigpending, &pending, sizeof pending);
    uint64_t faults = MEMORY_FAULTS & ~pending;
    change_mask(SIG_UNBLOCK, &faults, &old_mask);
    if (!__builtin_setjmp(jump)) {
        fault_jump = jump;
        function(argument);
        has_returned = true;
    }
    fault_jump = outer_jump;
    change_mask(SIG_SETMASK, &old_mask, NULL);
    return has_returned;
}

/* Ends this thread's `wayfuzz_call_risky`. Outside one it does nothing. */
void wayfuzz_leave_risky_call(void) {
    if (fault_jump) __builtin_longjmp(fault_jump, 1);
}
