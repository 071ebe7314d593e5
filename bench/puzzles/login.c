/* A server whose bug needs four messages in order, each of which is right only in the state that the last has left. */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum state { NEW, GREETED, NAMED, ADMITTED };

static enum state answer(int client, enum state state, const char *message) {
    const char *reply = "500 what?\n";
    enum state next = NEW;
    if (state == NEW && strncmp(message, "HELLO", 5) == 0) next = GREETED, reply = "220 go on\n";
    if (state == GREETED && strncmp(message, "USER admin", 10) == 0) next = NAMED, reply = "331 password?\n";
    if (state == NAMED && strncmp(message, "PASS sesame", 11) == 0) next = ADMITTED, reply = "230 welcome\n";
    if (state == ADMITTED && strncmp(message, "ERASE", 5) == 0) abort();
    return write(client, reply, strlen(reply)) < 0 ? NEW : next;
}

int main(int argc, char **argv) {
    struct sockaddr_in address = {AF_INET, htons(argc > 1 ? atoi(argv[1]) : 2121), {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), client;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 8)) return 1;
    while ((client = accept(listener, NULL, NULL)) >= 0) {
        char message[256];
        ssize_t length;
        for (enum state state = NEW; (length = recv(client, message, sizeof message - 1, 0)) > 0;) {
            message[length] = 0;
            state = answer(client, state, message);
        }
        close(client);
    }
}
