//! Targets that call into the runtime at awkward times: from other threads, from hooks, and at exit.

use crate::lab::{Lab, findings, largest, records};

/// How many different libraries there are. Each is loaded under `COPIES` names.
const LIBRARIES: u64 = 4;
const COPIES: u64 = 50;

/// A library whose function writes its number at the key of that number.
const LIBRARY: &str = "DSF_NEW(called, 16, DSF_REDUCE_MAX, 0);
    void call(const uint8_t *data, size_t size) {
        for (size_t i = 0; i < size; i++) if (data[i] == NUMBER) KEEP(i);
        DSF_MAX(called, NUMBER, NUMBER); }";

/// A thread that loads every library. `use_libraries` calls the newest, and records how many there are.
const LOADER: &str = "#include <dlfcn.h>
    #include <pthread.h>
    DSF_NEW(loads, 1, DSF_REDUCE_MAX, 0);
    static void (*_Atomic newest)(const uint8_t *, size_t);
    static _Atomic int loaded;
    static void *load(int number) { char name[32]; sprintf(name, \"./%d.so\", number);
        void *library = dlopen(name, RTLD_NOW); assert(library); return dlsym(library, \"call\"); }
    static void *load_all(void *unused) {
        for (int number = 0; number < FILES; number++) { newest = load(number); loaded++; usleep(100); }
        return unused; }
    static void start_loader(void) { pthread_t thread; pthread_create(&thread, 0, load_all, 0); }
    static void use_libraries(const uint8_t *data, size_t size) {
        if (newest) newest(data, size);
        DSF_MAX(loads, 0, loaded); }\n";

/// A lab with the libraries `0.so`, `1.so` and so on, and a target that is built from `LOADER` and `source`.
fn with_libraries(source: &str) -> Lab {
    let lab = Lab::new();
    lab.source("library.c", LIBRARY).source("target.c", &[LOADER, source].concat()).ok(&format!(
        "for number in $(seq {LIBRARIES}); do
            wayfuzz-cc -O1 -fPIC -shared -DNUMBER=$number library.c -o library.so
            for copy in $(seq {COPIES}); do cp library.so $(( (number - 1) * {COPIES} + copy - 1 )).so; done
        done
        wayfuzz-cc -O1 -DFILES={} target.c -o target",
        LIBRARIES * COPIES
    ));
    lab
}

#[test]
fn a_thread_may_load_libraries_while_a_harness_is_fuzzed() {
    // Every 20 runs the harness waits for one more library, so that any speed of the loader will do.
    let lab = with_libraries(
        "int LLVMFuzzerInitialize(int *argc, char ***argv) { start_loader(); return 0; }
        HARNESS { static int runs; runs++;
            while (loaded < FILES && loaded < runs / 20) usleep(100);
            use_libraries(data, size); return 0; }",
    );
    let shown = lab.fuzz("--runs 30000 --timeout 10000 --stop-on-finding");
    assert_eq!(findings(&shown), []);
    assert_eq!(largest(&shown, "annotations.loads"), LIBRARIES * COPIES);
    assert!(records(&shown, "annotations.called").contains(&(LIBRARIES, LIBRARIES)));
}

#[test]
fn a_thread_of_the_fork_server_may_load_libraries_while_runs_are_forked() {
    // The thread exists only in the server, so each run reads its progress from a shared page.
    let lab = with_libraries(
        "#include <sys/mman.h>
        static _Atomic int *runs, *progress;
        static void *load_and_publish(void *unused) {
            for (int number = 0; number < FILES; number++) { newest = load(number); *progress = ++loaded; }
            return unused; }
        int main(void) { pthread_t thread; uint8_t data[8];
            runs = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); progress = runs + 1;
            usleep(50000); // A quick start-up would be repeated in each run, with its thread.
            pthread_create(&thread, 0, load_and_publish, 0);
            __AFL_INIT();
            ++*runs; while (*progress < FILES && *progress < *runs / 5) usleep(100);
            use_libraries(data, read(0, data, sizeof data)); _exit(0); }",
    );
    let shown = lab.fuzz("--runs 2000 --timeout 10000 --stop-on-finding");
    assert_eq!(findings(&shown), []);
    assert_eq!(largest(&shown, "annotations.loads"), LIBRARIES * COPIES);
    assert!(records(&shown, "annotations.called").contains(&(LIBRARIES, LIBRARIES)));
}

#[test]
fn a_forked_run_may_end_while_its_thread_is_loading_a_library() {
    let lab = with_libraries(
        "int main(void) { uint8_t delay = 0; KEEP(read(0, &delay, 1));
            start_loader(); usleep(4 * delay); DSF_MAX(loads, 0, 1); _exit(0); }",
    );
    for delay in (0..=u8::MAX).step_by(4) {
        lab.write(&format!("seeds/{delay}"), [delay]);
    }
    let shown = lab.fuzz("-i seeds --runs 1000 --timeout 10000");
    assert_eq!(findings(&shown), []);
    assert_eq!(shown["execs"], 1000);
    assert_eq!(largest(&shown, "annotations.loads"), 1);
}

#[test]
fn a_custom_mutator_may_wait_for_a_thread_that_loads_libraries() {
    let lab = with_libraries(
        "size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
        size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
            static int calls; if (!calls++) start_loader();
            do size = LLVMFuzzerMutate(data, size, max_size); while (loaded < FILES);
            return size; }
        HARNESS { use_libraries(data, size); return 0; }",
    );
    let shown = lab.fuzz("--runs 1000 --timeout 10000");
    assert_eq!(findings(&shown), []);
    assert_eq!(largest(&shown, "annotations.loads"), LIBRARIES * COPIES);
}

#[test]
fn an_exit_handler_may_load_a_library() {
    let lab = with_libraries(
        "static void at_exit(void) { load(0); fclose(fopen(\"loaded\", \"w\")); }
        HARNESS { static int runs; if (!runs++) atexit(at_exit); return 0; }",
    );
    lab.ok("./target -seed=1 -runs=10");
    assert!(lab.path("loaded").exists());
}

#[test]
fn a_hook_may_register_more_hooks() {
    let lab = Lab::new();
    lab.domain(
        "nested.cpp",
        "DSF_NEW(calls, 1, DSF_REDUCE_MAX, 0);
        static void count() { DSF_INC(calls, 0, 1); }
        static void add_hooks() { static bool is_done; if (is_done) return; is_done = true;
            for (int i = 0; i < 100; i++) wayfuzz_on_run_start(count); }
        DSF_ON_RUN_START() {}
        __attribute__((constructor)) static void start() {
            wayfuzz_on_run_start(add_hooks); wayfuzz_on_run_start(count); }",
    );
    lab.source("target.c", "HARNESS { return 0; }")
        .ok("wayfuzz-cc --domains=./nested.cpp target.c -o target");
    let traced = lab.trace("");
    assert!(traced["failure"].is_null(), "{traced}");
    assert_eq!(records(&traced, "nested.calls"), [(0, 101)]);
}
