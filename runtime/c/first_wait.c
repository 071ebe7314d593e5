/* Starts the fork server where a server first waits for a client, so that no run repeats its start-up.
 *
 * That is at a wait on the port in which nothing else is ready. Runs share the descriptors that are open by then, so
 * an event that the server has sent itself would otherwise be taken by the first run alone. */
#include "network.h"
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>

/* The most descriptors that an epoll instance has at that time. */
#define MOST_WATCHED 256

/* It returns in each forked run. */
WEAK void wayfuzz_await_client(void);

static void await_client(void) {
    is_starting = false;
    wayfuzz_await_client();
}

void before_reading(int fd) {
    if (is_starting && is_port(fd)) await_client();
}

/* Defines a function that reads from the descriptor `fd`, and needs no other change. */
#define READS(name, parameters, arguments) \
    ssize_t name parameters {              \
        before_reading(fd);                \
        return NEXT(name) arguments;       \
    }
READS(read, (int fd, void *room, size_t size), (fd, room, size))
READS(recv, (int fd, void *room, size_t size, int flags), (fd, room, size, flags))
READS(__read_chk, (int fd, void *room, size_t size, size_t whole), (fd, room, size, whole))
READS(__recv_chk, (int fd, void *room, size_t size, size_t whole, int flags), (fd, room, size, whole, flags))

static void before_polling(struct pollfd *fds, nfds_t count) {
    for (nfds_t i = 0; is_starting && i < count; i++)
        if (is_port(fds[i].fd) && syscall(SYS_poll, fds, count, 0) == 0) await_client();
}

#define POLLS(name, parameters, arguments) \
    int name parameters {                  \
        before_polling(fds, count);        \
        return NEXT(name) arguments;       \
    }
/* glibc declares that `poll` only writes to its array, for which gcc would take that to be uninitialised. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
POLLS(poll, (struct pollfd *fds, nfds_t count, int timeout), (fds, count, timeout))
POLLS(__poll_chk, (struct pollfd *fds, nfds_t count, int timeout, size_t whole), (fds, count, timeout, whole))
POLLS(ppoll, (struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask), (fds, count, timeout, mask))
POLLS(__ppoll_chk, (struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask, size_t whole),
      (fds, count, timeout, mask, whole))

static void before_selecting(int count, const fd_set *readable) {
    for (int fd = 0; is_starting && readable && fd < count && count <= FD_SETSIZE; fd++) {
        if (!FD_ISSET(fd, readable) || !is_port(fd)) continue;
        /* The caller's set may be no longer than it has to be. */
        fd_set copy = {0};
        for (int other = 0; other < count; other++)
            if (FD_ISSET(other, readable)) FD_SET(other, &copy);
        if (syscall(SYS_select, count, &copy, NULL, NULL, &(struct timeval){0}) == 0) await_client();
    }
}

int select(int count, fd_set *readable, fd_set *writable, fd_set *failed, struct timeval *timeout) {
    before_selecting(count, readable);
    return NEXT(select)(count, readable, writable, failed, timeout);
}

int pselect(int count, fd_set *readable, fd_set *writable, fd_set *failed, const struct timespec *timeout, const sigset_t *mask) {
    before_selecting(count, readable);
    return NEXT(pselect)(count, readable, writable, failed, timeout, mask);
}

static struct watched { int fd; struct epoll_event event; } watched[MOST_WATCHED];

/* Fills `watched` with what an epoll instance watches. Returns their number, or zero unless the port is among them. */
static int list_watched(int epoll) {
    char text[160];
    snprintf(text, sizeof text, "self/fdinfo/%d", epoll);
    FILE *file = fdopen(syscall(SYS_openat, PROC_FD, text, O_RDONLY), "r");
    int count = 0, fd;
    bool has_port = false;
    while (file && count < MOST_WATCHED && fgets(text, sizeof text, file)) {
        unsigned events;
        unsigned long data;
        if (sscanf(text, "tfd: %d events: %x data: %lx", &fd, &events, &data) != 3) continue;
        watched[count++] = (struct watched){fd, {events, {.u64 = data}}};
        has_port |= is_port(fd);
    }
    if (file) fclose(file);
    return has_port ? count : 0;
}

/* A fork shares an epoll instance, so each run gets a copy that it can change. */
static void before_epolling(int epoll) {
    if (!is_starting || syscall(SYS_poll, &(struct pollfd){epoll, POLLIN, 0}, 1, 0) != 0) return;
    int count = list_watched(epoll), process = getpid();
    if (!count) return;
    await_client();
    if (process == getpid()) return;
    int copy = syscall(SYS_epoll_create1, 0);
    for (int i = 0; i < count; i++) syscall(SYS_epoll_ctl, copy, EPOLL_CTL_ADD, watched[i].fd, &watched[i].event);
    syscall(SYS_dup3, copy, epoll, O_CLOEXEC);
    syscall(SYS_close, copy);
}

int epoll_wait(int epoll, struct epoll_event *events, int most, int timeout) {
    before_epolling(epoll);
    return NEXT(epoll_wait)(epoll, events, most, timeout);
}

int epoll_pwait(int epoll, struct epoll_event *events, int most, int timeout, const sigset_t *mask) {
    before_epolling(epoll);
    return NEXT(epoll_pwait)(epoll, events, most, timeout, mask);
}

int epoll_pwait2(int epoll, struct epoll_event *events, int most, const struct timespec *timeout, const sigset_t *mask) {
    before_epolling(epoll);
    return NEXT(epoll_pwait2)(epoll, events, most, timeout, mask);
}
