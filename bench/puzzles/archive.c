/* Reads little of a large input: a trailer, and the table that it points to. It is for measuring speed.
 * With -DPROGRAM it maps the file that it is given. With -DSLOW_START it first builds a table of 300 MB,
 * with -DLOCK it takes a lock that one process may hold, and with -DTHREAD a constructor starts a thread. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile unsigned sum;
/* Shorter inputs than some size are refused, and the others are counted, in the file that ARCHIVE_COUNTER names. */
static struct counter { uint64_t least_size, runs; } unshared, *counter = &unshared;

__attribute__((constructor)) static void share_counter(void) {
    const char *path = getenv("ARCHIVE_COUNTER");
    if (path) counter = mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
#ifdef SLOW_START
    static uint8_t *volatile table;
    if (!table) memset(table = malloc(300 << 20), 1, 300 << 20);
#endif
    uint32_t at;
    if (size < 64 || size < counter->least_size) return 0;
    counter->runs++;
    memcpy(&at, data + size - sizeof at, sizeof at);
    if (at > size - 32 || memcmp(data + at, "TABL", 4)) return 0;
    for (size_t i = 4; i < 28; i++)
        if (data[at + i] > 127) sum += data[at + i];
    return 0;
}

#ifdef LOCK
__attribute__((constructor)) static void lock(void) {
    if (flock(open("/proc/self/exe", O_RDONLY), LOCK_EX | LOCK_NB)) exit(1);
}
#endif

#ifdef THREAD
static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

__attribute__((constructor)) static void start_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
}
#endif

#ifdef PROGRAM
int main(int argc, char **argv) {
    int file = open(argv[argc - 1], O_RDONLY);
    size_t size = lseek(file, 0, SEEK_END);
    return LLVMFuzzerTestOneInput(mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0), size);
}
#endif
