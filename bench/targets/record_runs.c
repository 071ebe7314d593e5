/* A preloaded library that records what each run of a program reads and does, however the program is run.
 * It appends to the file RUN_RECORDS the run's standard output, and then a mark, its exit code and its standard input. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int records;

static void record(int code, void *unused) {
    (void)unused;
    static char input[1 << 20];
    fflush(NULL);
    ssize_t size = pread(records + 1, input, sizeof input, 0);
    dprintf(records, "\n<<end of a run>>%d %zd\n", code, size);
    if (write(records, input, size) != size) abort();
}

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("RUN_RECORDS"), *program = getenv("RECORDED_PROGRAM");
    char own[4096] = "";
    if (!path || !program || readlink("/proc/self/exe", own, sizeof own - 1) < 0 || __builtin_strcmp(own, program)) return;
    /* A program may close its standard input and output before it exits. */
    records = dup2(open(path, O_WRONLY | O_APPEND | O_CREAT, 0600), 100);
    dup2(0, records + 1);
    dup2(records, 1);
    on_exit(record, NULL);
}
