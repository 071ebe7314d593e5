/* Gives a server local sockets in place of Internet ones, so that it needs no port and no packet leaves it.
 *
 * The kernel still does all reading, writing and waiting. Only the calls that have to do with addresses are changed. */
#include "network.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* An Internet socket can have a descriptor below this. */
#define MOST_FDS 4096
#define CLIENT_PORT 40000
/* What a socket gets that is bound to port zero. */
#define EPHEMERAL_PORT 50000
#define FAIL(error) (errno = (error), -1)

WEAK bool wayfuzz_open_port(void);
WEAK int wayfuzz_bind_port(bool is_udp);
WEAK int wayfuzz_connect_to_client(void);
WEAK void wayfuzz_note_both_transports(void);

bool is_server, is_starting;

static struct stand_in stand_ins[MOST_FDS];
/* No entry from this one on has been used. */
static int fds_used;
static int port;
/* The protocol of the fuzzed port, once the user or the server has chosen it. */
static enum { EITHER, TCP, UDP } transport;
static bool is_port_bound;

/* Has the kernel refuse Internet sockets. libc's resolver, and programs that the server starts, pass our wrappers by. */
static void forbid_the_network(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 0, 6),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_UNIX, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_NETLINK, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter);
}

/* It is called by the first `socket` too, which may be in another library's constructor. */
__attribute__((constructor)) static void start(void) {
    const char *given = getenv("WAYFUZZ_PORT");
    if (is_server || !given || !wayfuzz_open_port || !wayfuzz_open_port()) return;
    is_server = is_starting = true;
    port = atoi(given);
    transport = strstr(given, "/tcp") ? TCP : strstr(given, "/udp") ? UDP : EITHER;
    stop_preloading("/proc/self/fd/207");
    forbid_the_network();
    find_next_functions();
}

static unsigned long inode_of_socket(int fd) {
    struct stat file;
    return syscall(SYS_fstat, fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

struct stand_in *stand_in_of(int fd) {
    unsigned long inode = fds_used ? inode_of_socket(fd) : 0;
    if (!inode) return NULL;
    if (fd < fds_used && stand_ins[fd].inode == inode) return &stand_ins[fd];
    for (int other = 0; other < fds_used; other++)
        if (stand_ins[other].inode == inode) return &stand_ins[other];
    return NULL;
}

bool is_port(int fd) {
    const struct stand_in *socket = is_port_bound ? stand_in_of(fd) : NULL;
    return socket && socket->has_client && !socket->is_answering && (socket->is_udp || socket->is_listening);
}

/* Notes what a new descriptor stands in for, and returns it. */
static int remember(int fd, struct stand_in socket) {
    if (fd < 0) return fd;
    if (fd >= MOST_FDS) return syscall(SYS_close, fd), FAIL(EMFILE);
    socket.inode = inode_of_socket(fd);
    stand_ins[fd] = socket;
    for (int used = fds_used; used <= fd; used = fds_used) __sync_bool_compare_and_swap(&fds_used, used, fd + 1);
    return fd;
}

/* Puts another socket under a descriptor, which keeps its flags. */
static void replace(int fd, int other, struct stand_in *socket) {
    long status = syscall(SYS_fcntl, fd, F_GETFL), closes_on_exec = syscall(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC;
    syscall(SYS_dup3, other, fd, closes_on_exec ? O_CLOEXEC : 0);
    syscall(SYS_fcntl, fd, F_SETFL, status);
    socket->inode = inode_of_socket(fd);
}

int socket(int family, int type, int protocol) {
    start();
    if (!is_server || (family != AF_INET && family != AF_INET6)) return NEXT(socket)(family, type, protocol);
    int flags = type & (SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool is_udp = (type & ~flags) != SOCK_STREAM;
    int fd = NEXT(socket)(AF_UNIX, (is_udp ? SOCK_DGRAM : SOCK_STREAM) | flags, 0);
    return remember(fd, (struct stand_in){.is_udp = is_udp, .own.any.sa_family = family});
}

static union address address_from(const struct sockaddr *given, socklen_t length) {
    union address address = {0};
    for (size_t i = 0; i < length && i < sizeof address; i++) ((char *)&address)[i] = ((const char *)given)[i];
    return address;
}

/* Of the sockets that are bound to the port, the first gets the client. */
int bind(int fd, __CONST_SOCKADDR_ARG given, socklen_t length) {
    struct stand_in *socket = stand_in_of(fd);
    if (!socket) return NEXT(bind)(fd, given, length);
    if (length < sizeof(struct sockaddr_in)) return FAIL(EINVAL);
    socket->own = address_from(given.__sockaddr__, length);
    if (!socket->own.v4.sin_port) socket->own.v4.sin_port = htons(EPHEMERAL_PORT + fd);
    if (ntohs(socket->own.v4.sin_port) != port) return 0;
    if (transport == (socket->is_udp ? TCP : UDP)) {
        wayfuzz_note_both_transports();
    } else if (!is_port_bound) {
        transport = socket->is_udp ? UDP : TCP;
        is_port_bound = socket->has_client = true;
        replace(fd, wayfuzz_bind_port(socket->is_udp), socket);
    }
    return 0;
}

int listen(int fd, int backlog) {
    struct stand_in *socket = stand_in_of(fd);
    if (!socket) return NEXT(listen)(fd, backlog);
    if (socket->is_udp) return FAIL(EOPNOTSUPP);
    if (!socket->has_client && !socket->is_listening) {
        /* A socket for datagrams that has no address is never ready. */
        int silent = syscall(SYS_socket, AF_UNIX, SOCK_DGRAM, 0);
        replace(fd, silent, socket);
        syscall(SYS_close, silent);
    }
    socket->is_listening = true;
    return 0;
}

void connect_if_answering(int fd, struct stand_in *socket, const union address *to) {
    if (socket->has_client || transport != UDP || !socket->is_udp || to->v4.sin_port != htons(CLIENT_PORT)) return;
    int connected = wayfuzz_connect_to_client();
    if (connected < 0) return;
    replace(fd, connected, socket);
    syscall(SYS_close, connected);
    socket->has_client = socket->is_answering = true;
}

/* Every TCP connection of the server's own is refused. UDP has none to refuse. */
int connect(int fd, __CONST_SOCKADDR_ARG given, socklen_t length) {
    struct stand_in *socket = stand_in_of(fd);
    if (!socket) return NEXT(connect)(fd, given, length);
    if (!socket->is_udp) return FAIL(ECONNREFUSED);
    socket->peer = address_from(given.__sockaddr__, length);
    connect_if_answering(fd, socket, &socket->peer);
    return 0;
}

union address client_address(const struct stand_in *socket, bool is_own) {
    union address address = socket->own;
    if (address.any.sa_family == AF_INET6) {
        if (IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr)) address.v6.sin6_addr = in6addr_loopback;
    } else if (!address.v4.sin_addr.s_addr) {
        address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    }
    if (!is_own) address.v4.sin_port = htons(CLIENT_PORT);
    return address;
}

void give_address(const union address *address, struct sockaddr *room, socklen_t *length) {
    if (!room || !length) return;
    socklen_t whole = address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
    for (socklen_t i = 0; i < whole && i < *length; i++) ((char *)room)[i] = ((const char *)address)[i];
    *length = whole;
}

/* The client sends the server's end of each connection as a descriptor. */
int accept4(int fd, __SOCKADDR_ARG room, socklen_t *length, int flags) {
    const struct stand_in *listener = stand_in_of(fd);
    if (!listener) return NEXT(accept4)(fd, room, length, flags);
    if (!listener->is_listening) return FAIL(EINVAL);
    before_reading(fd);
    char byte;
    struct { struct cmsghdr header; int fd; } rights = {.fd = -1};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    if (NEXT(recvmsg)(fd, &message, flags & SOCK_CLOEXEC ? MSG_CMSG_CLOEXEC : 0) < 0) return -1;
    if (rights.fd < 0) return FAIL(EMFILE);
    if (flags & SOCK_NONBLOCK) syscall(SYS_fcntl, rights.fd, F_SETFL, O_NONBLOCK);
    struct stand_in connection = {.has_client = true, .own = client_address(listener, true), .peer = client_address(listener, false)};
    give_address(&connection.peer, room.__sockaddr__, length);
    return remember(rights.fd, connection);
}

/* It calls our `accept4` under another name, since a sanitizer has that one. */
static __typeof__(accept4) our_accept4 __attribute__((alias("accept4")));
int accept(int fd, __SOCKADDR_ARG room, socklen_t *length) { return our_accept4(fd, room, length, 0); }

int getsockname(int fd, __SOCKADDR_ARG room, socklen_t *length) {
    const struct stand_in *socket = stand_in_of(fd);
    if (!socket) return NEXT(getsockname)(fd, room, length);
    give_address(&socket->own, room.__sockaddr__, length);
    return 0;
}

int getpeername(int fd, __SOCKADDR_ARG room, socklen_t *length) {
    const struct stand_in *socket = stand_in_of(fd);
    if (!socket) return NEXT(getpeername)(fd, room, length);
    if (!socket->peer.any.sa_family) return FAIL(ENOTCONN);
    give_address(&socket->peer, room.__sockaddr__, length);
    return 0;
}

/* A timeout is the only option that a local socket can use. */
int setsockopt(int fd, int level, int name, const void *value, socklen_t length) {
    bool is_timeout = level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO);
    return !is_timeout && stand_in_of(fd) ? 0 : NEXT(setsockopt)(fd, level, name, value, length);
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *length) {
    const struct stand_in *socket = stand_in_of(fd);
    if (socket && level != SOL_SOCKET) {
        if (level == IPPROTO_IP && name == IP_OPTIONS) *length = 0;
        for (socklen_t i = 0; i < *length; i++) ((char *)value)[i] = 0;
        return 0;
    }
    int result = NEXT(getsockopt)(fd, level, name, value, length);
    if (!socket || result != 0 || *length != sizeof(int)) return result;
    if (name == SO_DOMAIN) *(int *)value = socket->own.any.sa_family;
    if (name == SO_TYPE) *(int *)value = socket->is_udp ? SOCK_DGRAM : SOCK_STREAM;
    if (name == SO_PROTOCOL) *(int *)value = socket->is_udp ? IPPROTO_UDP : IPPROTO_TCP;
    if (name == SO_ACCEPTCONN) *(int *)value = socket->is_listening;
    return 0;
}

/* All runs share the port's socket. */
int shutdown(int fd, int how) { return is_port(fd) ? 0 : NEXT(shutdown)(fd, how); }

/* Many a server closes every descriptor as it starts. */
int close(int fd) { return is_server && fd >= FIRST_KEPT_FD && fd <= LAST_KEPT_FD ? 0 : NEXT(close)(fd); }

int close_range(unsigned first, unsigned last, int flags) {
    if (!is_server || last < FIRST_KEPT_FD || first > LAST_KEPT_FD) return syscall(SYS_close_range, first, last, flags);
    if (first < FIRST_KEPT_FD && syscall(SYS_close_range, first, FIRST_KEPT_FD - 1, flags) != 0) return -1;
    return last > LAST_KEPT_FD ? syscall(SYS_close_range, LAST_KEPT_FD + 1, last, flags) : 0;
}

void closefrom(int first) { close_range(first < 0 ? 0 : first, ~0u, 0); }
