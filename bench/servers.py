#!/usr/bin/env python3
"""What `--socket` reaches in two real servers, and how soon it finds a bug that takes four messages.

The judge is a plain clang build of the server, which gets each input over loopback from the script that `export` writes.
"""

import argparse
import contextlib
import json
import os
import runpy
import socket
import statistics
import struct
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import builds
import fuzzers
from trials import Work, median_and_range, on_each_core, trial_of

SENDER = builds.BENCH.parent / "fuzzer" / "src" / "export" / "templates" / "send_input.py"
FIRST_PORT = 21_000
ENDING = b"<<>>\n"


def dns_query(name: str, kind: int) -> bytes:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)


def mqtt_packet(first: int, *parts: bytes | str) -> bytes:
    body = b"".join(struct.pack(">H", len(part)) + part.encode() if isinstance(part, str) else part for part in parts)
    return bytes([first, len(body)]) + body


MQTT_CONNECT = mqtt_packet(0x10, "MQTT", b"\x04\x02\x00\x3c", "client")


@dataclass(frozen=True)
class Server:
    is_udp: bool
    # Its arguments and the text of its file `config`, in which {port} stands for the port.
    arguments: str
    config: str
    seeds: Sequence[bytes]


SERVERS = {
    "dnsmasq": Server(
        True,
        "--no-daemon --conf-file=config",
        "port={port}\nlisten-address=127.0.0.1\nbind-interfaces\nno-resolv\nno-hosts\nserver=127.0.0.1#9\n"
        "address=/test.example/10.0.0.1\nhost-record=host.example,10.0.0.2\nmx-host=example,host.example\n",
        [dns_query("test.example", 1), dns_query("example", 15)],
    ),
    "mosquitto": Server(
        False,
        "-c config",
        "listener {port} 127.0.0.1\nallow_anonymous true\nuser root\n",
        [ENDING.join([MQTT_CONNECT, mqtt_packet(0x30, "a/b", b"hello"), mqtt_packet(0xE0)])],
    ),
}


def built(name: str, label: str, compiler: str | Path, flags: str = "", **variables: str) -> Path:
    program = builds.WORK / "programs" / f"{name}.{label}"
    if not program.exists():
        tools = {"CC": str(compiler), "CFLAGS": f"-O2 -g {flags}"}
        builds.call([builds.BENCH / "targets" / "build-server", name, program], tools | variables)
    return program


def judge_of(name: str) -> Path:
    counter = builds.WORK / "count_edges.o"
    builds.call([builds.CLANG, "-O2", "-c", builds.BENCH / "targets" / "count_edges.c", "-o", counter])
    return built(name, "judge", builds.CLANG, "-fsanitize-coverage=trace-pc-guard,no-prune", LDFLAGS=str(counter))


def judged(server: Server, judge: Path, inputs: Sequence[bytes], port: int) -> int:
    """Returns the edges that the inputs take together, with a new server for each."""
    sender = runpy.run_path(str(SENDER))
    sender["send"].__globals__["IS_UDP"] = server.is_udp
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        (Path(scratch) / "config").write_text(server.config.format(port=port))
        command = ["env", "-C", scratch, "EDGES_FILE=edges", str(judge), *server.arguments.split()]
        for data in inputs:
            running = sender["Server"](command)
            while running.is_running() or not is_bound(port, server.is_udp):
                time.sleep(0.0005)
            with contextlib.suppress(SystemExit):
                sender["send"](data, port, running.settle)
            running.process.kill()
            running.process.wait()
        return (Path(scratch) / "edges").read_bytes().count(1)


def is_bound(port: int, is_udp: bool) -> bool:
    if is_udp:
        return f":{port:04X} " in Path("/proc/net/udp").read_text()
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return True
    return False


def measure(name: str, options: argparse.Namespace) -> None:
    server, judge = SERVERS[name], judge_of(name)
    program = built(name, "wayfuzz-cmp", builds.wayfuzz() / "wayfuzz-cc")
    port = f"{FIRST_PORT}/{'udp' if server.is_udp else 'tcp'}"
    fuzzer = fuzzers.wayfuzz_on(program, "--socket", port, arguments=server.arguments.split())

    def score(seed: int) -> tuple[float, float, list[str]]:
        with trial_of(Work(name, "edges", options.seconds, None), seed, corpus=server.seeds) as trial:
            (trial.seeds / "zero").unlink()
            (trial.folder.parent / "config").write_text(server.config.format(port=FIRST_PORT))
            result = fuzzer(trial)
            findings = json.loads((trial.folder / "findings.json").read_text())["findings"]
            edges = judged(server, judge, [path.read_bytes() for path in result.inputs], FIRST_PORT + seed)
            return result.runs_per_second, edges, [f"{it['kind']} at {it['location']}" for it in findings]

    # Speed is measured, so the trials run one at a time.
    speeds, edges, findings = zip(*map(score, range(1, options.trials + 1)), strict=True)
    idle, seeded = (judged(server, judge, inputs, FIRST_PORT) for inputs in ([b""], server.seeds))
    reached = statistics.median(edges)
    ratios = f"{reached / seeded:.2f} | {(reached - idle) / (seeded - idle):.2f}"
    figures = f"{median_and_range(speeds)} | {idle:,} | {seeded:,} | {median_and_range(edges)} | {ratios}"
    print(f"| `{name}` | {figures} | {sorted({it for some in findings for it in some}) or 'none'} |", flush=True)


def find_planted_bug(options: argparse.Namespace) -> None:
    program = builds.build("login", "wayfuzz-cmp", builds.wayfuzz() / "wayfuzz-cc", "", "")
    fuzzer = fuzzers.wayfuzz_on(program, "--socket", "2121", "--stop-on-finding")

    def seconds(seed: int) -> str:
        with trial_of(Work("login", "edges", 30, None), seed) as trial:
            (trial.seeds / "zero").unlink()
            fuzzer(trial)
            findings = json.loads((trial.folder / "findings.json").read_text())["findings"]
            return f"{findings[0]['found_s']:.2f}" if findings else "not found"

    print("Seconds to the planted bug:", ", ".join(on_each_core(seconds, range(1, options.trials + 1))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SERVERS, "login"])
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()
    os.makedirs(builds.WORK / "programs", exist_ok=True)
    print("| Server | Runs/s | Edges with no message | Of the seeds | Reached | Ratio | Past start-up | Findings |")
    for part in options.parts:
        if part in SERVERS:
            measure(part, options)
        else:
            find_planted_bug(options)


if __name__ == "__main__":
    main()
