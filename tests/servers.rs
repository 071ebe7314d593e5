//! `--socket`: servers, whose inputs are messages.

use crate::lab::{Lab, findings, list, records};

const BAD: &str = "one\n<<>>\r\ntwo\n";
/// The line of `abort` in any_server.c.
const BUG: u64 = 24;

fn any_server(flags: &str) -> Lab {
    let lab = Lab::new();
    lab.ok(&format!(
        "cp \"$REPO/tests/fixtures/any_server.c\" server.c; wayfuzz-cc -O1 {flags} server.c -o target"
    ));
    lab.write("bad", BAD)
        .write("seeds/bad", BAD)
        .write("seeds/joined", "one\ntwo\n")
        .write("seeds/other", "two\n<<>>\none\n");
    lab
}

/// A port that nothing has, for a plain server.
fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn messages_arrive_one_at_a_time_however_the_server_reads_and_waits() {
    let lab = any_server("");
    let ways = "plain stdio poll select epoll udp thread sleepy_thread pool fork workers busy chatty outgoing delayed transfer file";
    for way in ways.split(' ') {
        lab.ok("rm -rf out");
        let shown =
            lab.fuzz_command("--socket 7000 -i seeds --runs 0 --timeout 10000", &format!("./target {way}"));
        assert_eq!(findings(&shown), [("crash", BUG)], "{way}");
        let finding = &list(&shown["findings"])[0];
        // Only a server that reads lines finds two of them in one message.
        let is_two_messages = finding["input_bytes"] == BAD.len();
        assert!(is_two_messages == (way != "stdio") && finding["error"] == "SIGABRT", "{way}: {finding}");
    }
}

#[test]
fn a_deadlock_beside_a_thread_that_accepts_is_a_hang_and_an_exit_is_named() {
    let lab = any_server("");
    let rebuild = |bug| lab.ok(&format!("sed 's/abort()/{bug}/' server.c | wayfuzz-cc -O1 -xc - -o target"));
    rebuild("for (pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;;) pthread_mutex_lock(\\&lock)");
    lab.exits(1, "wayfuzz run -o out --socket 7000 -i bad --runs 0 --timeout 50 -- ./target thread")
        .says("hang");
    rebuild("exit(3)");
    lab.ok("wayfuzz run -o exits --socket 7000 -i bad --runs 0 -- ./target plain")
        .says("made the server exit");
}

#[test]
fn a_server_that_has_closed_the_connection_gets_another() {
    let lab = any_server("");
    lab.exits(1, "wayfuzz trace bad --socket 7000 -- ./target one_message").says("SIGABRT");
}

#[test]
fn several_workers_fuzz_a_sanitized_server_at_a_port_that_is_taken() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let lab = any_server("-fsanitize=address");
    let options = format!("--socket {port} -i seeds/other -j 2 --runs 20000 --stop-on-finding");
    assert_eq!(findings(&lab.fuzz_command(&options, &format!("./target epoll {port}"))), [("crash", BUG)]);
    taken.set_nonblocking(true).unwrap();
    assert!(taken.accept().is_err());
}

#[test]
fn a_server_with_no_source_is_probed() {
    let lab = any_server("");
    lab.ok("cc -O1 -s server.c -o target");
    let shown = lab.fuzz_command(
        "--binary --socket 7000 -i seeds/other --runs 20000 --stop-on-finding",
        "./target poll",
    );
    assert_eq!(findings(&shown), [("crash", 0)]);
}

#[test]
fn a_server_without_the_option_gets_a_hint_and_no_finding() {
    let (lab, port) = (any_server(""), free_port());
    for way in ["plain", "epoll", "udp"] {
        lab.exits(2, &format!("wayfuzz run -o out --timeout 100 -- ./target {way} {port}"))
            .says(&format!("add --socket {port}"));
    }
    lab.exits(2, "wayfuzz run -o out --socket 7000 -- ./target daemon").says("foreground");
    lab.exits(2, "wayfuzz run -o out --socket 7000 -- ./target @@").says("drop the @@");
    lab.exits(2, "wayfuzz run -o out --socket 70000 -- ./target").says("1 to 65535");
    assert!(!lab.path("out").exists());
}

#[test]
fn a_finding_goes_through_every_command_and_to_the_plain_server() {
    for way in ["plain", "udp"] {
        let (lab, port) = (any_server(""), free_port());
        lab.write("long", "noise<<>>\none\n<<>>\ntwo\n<<>>\nmore");
        lab.ok("cc server.c -o plain; sed -i 's/abort()/return/' server.c; cc server.c -o fixed; wayfuzz-cc server.c -o rebuilt");
        let shown = lab.fuzz_command(
            &format!("--socket {port} -i long --runs 0 --sync store"),
            &format!("./target {way} {port}"),
        );
        let id = list(&shown["findings"])[0]["id"].as_str().unwrap();
        lab.sh(&format!("wayfuzz min out {id}")).says("13 bytes");
        lab.exits(1, &format!("wayfuzz replay store {id} -- ./target {way} {port}")).says("server.c:24");
        lab.exits(1, &format!("wayfuzz replay out {id} -- ./plain {way} {port}")).says("SIGABRT");
        lab.ok(&format!("wayfuzz replay out {id} -- ./fixed {way} {port}")).says("went on serving");
        lab.exits(2, &format!("wayfuzz replay out {id} --send")).says("start it first");
        let once_it_listens = format!(
            "timeout 60 ./plain {way} {port} & until grep -q :{port:04X}.00000000:0000 /proc/net/{{tcp,udp}}; do sleep 0.01; done"
        );
        lab.exits(1, &format!("{once_it_listens}; wayfuzz replay out {id} --send")).says("no longer listens");
        lab.ok(&format!("wayfuzz check out -- ./rebuilt {way} {port}")).says("fixed");
        lab.ok(&format!(
            "wayfuzz export out {id} report --plain './plain {way} {port}'; cat report/advisory.md"
        ))
        .says("SIGABRT");
        lab.exits(1, &format!("report/send-input.py report/input -- ./plain {way} {port}"))
            .says("has crashed");
        lab.ok(&format!("report/send-input.py report/input -- ./fixed {way} {port}"));
        if way == "plain" {
            lab.ok(&format!("wayfuzz explain out {id}")).says("server.c:2");
        }
    }
}

#[test]
fn seeds_are_taken_from_a_capture() {
    let lab = any_server("");
    let mut capture = [0xa1b2c3d4u32, 0x0004_0002, 0, 0, 65535, 101].map(u32::to_le_bytes).concat();
    for message in [b"one\n", b"two\n"] {
        capture.extend([0u32, 0, 32, 32].map(u32::to_le_bytes).concat());
        capture.extend(
            b"\x45\0\0\x20\0\0\0\0\x40\x11\0\0\x7f\0\0\x01\x7f\0\0\x01\x99\x99\0\x35\0\x0c\0\0"
                .iter()
                .chain(message),
        );
    }
    lab.write("dns.pcap", capture);
    let run = lab.exits(1, "wayfuzz run -o out --socket 7000 -i dns.pcap --runs 0 -- ./target udp");
    run.says("1 seed from what dns.pcap has to port 53").says("server.c:24");
    lab.ok("wayfuzz run -o tcp --socket 7000 -i dns.pcap --runs 0 -- ./target plain")
        .says("sends anything over TCP");
}

#[test]
fn a_domain_is_shown_the_replies_in_order() {
    let lab = Lab::new();
    lab.ok("WAYPOINTS=\"mem,$REPO/examples/replies/replies.cpp\" wayfuzz-cc \"$REPO/bench/puzzles/login.c\" -o target");
    lab.write("input", "HELLO<<>>\nUSER admin<<>>\nno");
    let traced = lab.ok("wayfuzz trace input --json --socket 2121 -- ./target").json();
    let [greeted, named, refused] = [220, 331, 500].map(|code| (code + 111 * u64::from(b'0')) % 256);
    let mut expected = [(greeted, 1), (greeted << 8 | named, 1), (named << 8 | refused, 1)];
    expected.sort();
    assert_eq!(records(&traced, "replies.transitions"), expected);
}

#[test]
fn a_pattern_repeats_a_message_into_a_bomb() {
    let lab = Lab::new();
    lab.ok("sed 's/^    has_had_one = .*/static int n; if (*message == 0x6f) for (int i = n++; i > 0; i--) for (volatile int j = 0; j < 9; j++);/' \\
        \"$REPO/tests/fixtures/any_server.c\" > server.c; WAYPOINTS=perf wayfuzz-cc -O1 server.c -o target; echo one > seed");
    let shown = lab.fuzz_command("--socket 7000 -i seed --stop-on-finding", "./target udp");
    assert_eq!(findings(&shown), [("superlinear", BUG + 1)]);
    lab.exits(1, "wayfuzz show out").says("<<>>");
}
