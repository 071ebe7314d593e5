/* Gives the datagrams of a server's stand-in sockets the addresses of UDP, and drops those that are not for the client. */
#include "network.h"
#include <errno.h>
#include <sys/uio.h>

/* Linux gives the loopback interface this index. */
#define LOOPBACK_INDEX 1

/* Adds what IP_PKTINFO asks for. A server that has room for it on UDP has mostly asked. */
static void add_destination(const struct stand_in *socket, struct msghdr *message, size_t room) {
    union address to = client_address(socket, true);
    bool is_v6 = to.any.sa_family == AF_INET6;
    size_t bytes = is_v6 ? sizeof(struct in6_pktinfo) : sizeof(struct in_pktinfo);
    if (!message->msg_control || room < CMSG_LEN(bytes)) return;
    struct cmsghdr *header = message->msg_control;
    *header = (struct cmsghdr){CMSG_LEN(bytes), is_v6 ? IPPROTO_IPV6 : IPPROTO_IP, is_v6 ? IPV6_PKTINFO : IP_PKTINFO};
    if (is_v6) *(struct in6_pktinfo *)CMSG_DATA(header) = (struct in6_pktinfo){to.v6.sin6_addr, LOOPBACK_INDEX};
    else *(struct in_pktinfo *)CMSG_DATA(header) = (struct in_pktinfo){LOOPBACK_INDEX, to.v4.sin_addr, to.v4.sin_addr};
    message->msg_controllen = room < CMSG_SPACE(bytes) ? room : CMSG_SPACE(bytes);
}

static const struct stand_in *udp_stand_in_of(int fd) {
    struct stand_in *socket = stand_in_of(fd);
    return socket && socket->is_udp ? socket : NULL;
}

static ssize_t receive(const struct stand_in *socket, int fd, struct msghdr *message, int flags) {
    if (flags & MSG_ERRQUEUE) return errno = EAGAIN, -1;
    before_reading(fd);
    struct msghdr plain = {.msg_iov = message->msg_iov, .msg_iovlen = message->msg_iovlen};
    ssize_t bytes = NEXT(recvmsg)(fd, &plain, flags);
    if (bytes < 0) return bytes;
    union address client = client_address(socket, false);
    give_address(&client, message->msg_name, &message->msg_namelen);
    size_t room = message->msg_controllen;
    message->msg_controllen = 0;
    message->msg_flags = plain.msg_flags;
    add_destination(socket, message, room);
    return bytes;
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    const struct stand_in *socket = udp_stand_in_of(fd);
    return socket ? receive(socket, fd, message, flags) : NEXT(recvmsg)(fd, message, flags);
}

/* The client sends one datagram at a time. */
int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags, struct timespec *timeout) {
    const struct stand_in *socket = udp_stand_in_of(fd);
    if (!socket || !count) return NEXT(recvmmsg)(fd, messages, count, flags, timeout);
    ssize_t bytes = receive(socket, fd, &messages->msg_hdr, flags & ~MSG_WAITFORONE);
    if (bytes < 0) return -1;
    messages->msg_len = bytes;
    return 1;
}

ssize_t recvfrom(int fd, void *room, size_t size, int flags, __SOCKADDR_ARG sender, socklen_t *length) {
    const struct stand_in *socket = udp_stand_in_of(fd);
    if (!socket) return NEXT(recvfrom)(fd, room, size, flags, sender, length);
    struct msghdr message = {.msg_name = sender.__sockaddr__, .msg_namelen = length ? *length : 0, .msg_iov = &(struct iovec){room, size}, .msg_iovlen = 1};
    ssize_t bytes = receive(socket, fd, &message, flags);
    if (bytes >= 0 && length) *length = message.msg_namelen;
    return bytes;
}

/* What `_FORTIFY_SOURCE` makes of `recvfrom`. */
ssize_t __recvfrom_chk(int fd, void *room, size_t size, size_t whole, int flags, struct sockaddr *sender, socklen_t *length) {
    if (size > whole) return NEXT(__recvfrom_chk)(fd, room, size, whole, flags, sender, length);
    return recvfrom(fd, room, size, flags, sender, length);
}

static ssize_t send_or_drop(struct stand_in *socket, int fd, const struct msghdr *message, int flags) {
    const union address *to = message->msg_name && message->msg_namelen ? message->msg_name : &socket->peer;
    connect_if_answering(fd, socket, to);
    bool is_for_the_client = socket->is_udp ? to->v4.sin_port == client_address(socket, false).v4.sin_port : true;
    struct msghdr plain = {.msg_iov = message->msg_iov, .msg_iovlen = message->msg_iovlen};
    if (!socket->is_udp || (socket->has_client && is_for_the_client)) return NEXT(sendmsg)(fd, &plain, flags);
    size_t bytes = 0;
    for (size_t i = 0; i < plain.msg_iovlen; i++) bytes += plain.msg_iov[i].iov_len;
    return bytes;
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    struct stand_in *socket = stand_in_of(fd);
    return socket ? send_or_drop(socket, fd, message, flags) : NEXT(sendmsg)(fd, message, flags);
}

int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags) {
    struct stand_in *socket = stand_in_of(fd);
    if (!socket) return NEXT(sendmmsg)(fd, messages, count, flags);
    for (unsigned i = 0; i < count; i++) {
        ssize_t bytes = send_or_drop(socket, fd, &messages[i].msg_hdr, flags);
        if (bytes < 0) return i ? (int)i : -1;
        messages[i].msg_len = bytes;
    }
    return count;
}

ssize_t sendto(int fd, const void *bytes, size_t size, int flags, __CONST_SOCKADDR_ARG to, socklen_t length) {
    struct stand_in *socket = stand_in_of(fd);
    if (!socket) return NEXT(sendto)(fd, bytes, size, flags, to, length);
    struct msghdr message = {.msg_name = (void *)to.__sockaddr__, .msg_namelen = length, .msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    return send_or_drop(socket, fd, &message, flags);
}

ssize_t send(int fd, const void *bytes, size_t size, int flags) {
    const struct stand_in *socket = udp_stand_in_of(fd);
    return socket && !socket->has_client ? (ssize_t)size : NEXT(send)(fd, bytes, size, flags);
}
