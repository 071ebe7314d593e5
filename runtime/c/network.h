/* What the parts of the library for `--socket` share. The engine preloads that library into a server. */
#pragma once
#define _GNU_SOURCE
#include "preload.h"
#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WEAK __attribute__((weak))
#define INTERNAL __attribute__((visibility("hidden")))

/* The descriptors of the engine and of the client, as in the protocol's message.rs. */
enum { FIRST_KEPT_FD = 200, PROC_FD = 212, LAST_KEPT_FD = 219 };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* A local socket that the server takes for an Internet one. */
struct stand_in {
    /* It identifies the socket under any descriptor. */
    unsigned long inode;
    bool is_udp;
    /* Whether the client has its other end: it is the fuzzed port, or a connection to that. */
    bool has_client;
    bool is_listening;
    /* Whether it is a UDP socket other than the port, from which the server has answered. */
    bool is_answering;
    /* The family of `peer` is zero unless it is connected. */
    union address own, peer;
};

/* Whether this process is the fuzzed server, and not a script that starts it. */
INTERNAL extern bool is_server;
/* Whether the server has yet to wait for its first client. */
INTERNAL extern bool is_starting;

/* Returns null for any other descriptor. */
INTERNAL struct stand_in *stand_in_of(int fd);
/* Whether a descriptor is the fuzzed port. */
INTERNAL bool is_port(int fd);
/* Starts the fork server if the server is about to wait for its first client at a descriptor. */
INTERNAL void before_reading(int fd);
/* Gives the client the other end of a UDP socket, if that has none and `to` is the client. */
INTERNAL void connect_if_answering(int fd, struct stand_in *socket, const union address *to);
/* Writes an address as `accept` and `recvfrom` do. */
INTERNAL void give_address(const union address *address, struct sockaddr *room, socklen_t *length);
/* The address of the client, or with `is_own` the one that it has sent to. */
INTERNAL union address client_address(const struct stand_in *socket, bool is_own);
