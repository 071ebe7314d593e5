#!/usr/bin/env python3
"""Sends an input's messages to a server on this machine. In the input, `<<>>` and a line end come after each message.

    send-input.py [--port PORT] INPUT                        sends it to a server that is running
    send-input.py [--port PORT] [INPUT] -- SERVER ARGUMENTS  starts the server, and tests it

The test exits with 1 while the bug is there, and with 0 once it is fixed. Without INPUT, it uses make-input.py.
"""

import argparse
import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

PORT = 1
IS_UDP = False
# A server that is busy for longer with one input has failed, and so has one that takes more memory, unless that is 0.
SLOW_SECONDS = 10.0
MOST_BYTES = 0
# For a cost that outgrows the input: which cost, two sizes, and the power of the size that it may grow as.
MEASURES_MEMORY = False
SIZES: list[int] = []
ALLOWED_POWER = 0.0

START_SECONDS = 20.0
REPLY_SECONDS = 0.1
# Costs below these are noise.
LEAST_SECONDS = 0.02
LEAST_BYTES = 4e6
LONGEST_DATAGRAM = 65_507
SANITIZERS = ("ASAN_OPTIONS", "MSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS")


def fail(reason: str, code: int = 1) -> NoReturn:
    print(reason, file=sys.stderr)
    sys.exit(code)


def messages_of(data: bytes) -> list[bytes]:
    messages = re.split(rb"<<>>\r?\n", data)
    return messages if messages[-1] else messages[:-1]


def connect(port: int) -> socket.socket | None:
    """Returns None if no server has the port."""
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with contextlib.suppress(OSError):
            client = socket.socket(family, socket.SOCK_DGRAM if IS_UDP else socket.SOCK_STREAM)
            if not IS_UDP:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            elif f":{port:04X} " not in Path("/proc/net/udp" if host != "::1" else "/proc/net/udp6").read_text():
                continue
            client.connect((host, port))
            return client
    return None


def read_reply(client: socket.socket, seconds: float) -> bool:
    """Returns whether the connection is still open."""
    try:
        client.settimeout(seconds)
        while client.recv(LONGEST_DATAGRAM):
            client.settimeout(0)
    except (TimeoutError, BlockingIOError):
        return True
    except OSError:
        pass
    return IS_UDP


def send(data: bytes, port: int, settle: Callable[[socket.socket], bool]) -> None:
    """`settle` waits until the server wants more, and returns whether the connection is still open."""
    client = connect(port)
    if not client:
        fail(f"no server listens at port {port}: start it, or give --port", 2)
    is_open = settle(client)
    for message in messages_of(data):
        if not is_open and not (client := connect(port)):
            return
        with contextlib.suppress(OSError):
            client.settimeout(SLOW_SECONDS)
            client.sendall(message[:LONGEST_DATAGRAM] if IS_UDP else message)
        is_open = settle(client)
    with contextlib.suppress(OSError):
        client.shutdown(socket.SHUT_WR)
    settle(client)


class Server:
    """A server that the test has started, in a process group of its own."""

    def __init__(self, command: list[str]) -> None:
        options = {name: f"{os.environ.get(name, '')}:halt_on_error=1:abort_on_error=1" for name in SANITIZERS}
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self.process = subprocess.Popen(command, env=os.environ | options, stderr=self.log, start_new_session=True)
        except OSError as error:
            fail(f"the server cannot be started: {error}", 2)
        self.busy_seconds = 0.0

    def is_running(self) -> bool:
        """Whether any thread is running, of the server or of a process that it has forked."""
        processes = [str(self.process.pid)]
        for process in processes:
            for task in Path("/proc", process, "task").glob("*"):
                with contextlib.suppress(OSError):
                    if (task / "stat").read_text().rpartition(") ")[2][0] in "RD":
                        return True
                    processes += (task / "children").read_text().split()
        return False

    def settle(self, client: socket.socket) -> bool:
        began = time.monotonic()
        while self.is_running():
            read_reply(client, 0)
            if self.busy_seconds + time.monotonic() - began > SLOW_SECONDS and not SIZES:
                fail(f"the server is still busy after {SLOW_SECONDS} s")
        self.busy_seconds += time.monotonic() - began
        return read_reply(client, 0)

    def costs(self) -> tuple[float, float]:
        """Returns its processor time, and the most memory that it has had mapped."""
        peak = re.search(r"VmPeak:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        return time.clock_gettime(~self.process.pid << 3 | 2), 1024.0 * int(peak[1]) if peak else 0.0

    def cost_of(self, data: bytes, port: int) -> float:
        """Sends an input, and fails if that does the server harm."""
        began = time.monotonic()
        while not (probe := connect(port)):
            if self.process.poll() is not None or time.monotonic() - began > START_SECONDS:
                fail(f"the server does not listen at port {port}: check its arguments, or give --port", 2)
            time.sleep(0.02)
        if not IS_UDP:
            probe.shutdown(socket.SHUT_WR)
        read_reply(probe, REPLY_SECONDS)
        before = self.costs()
        send(data, port, self.settle)
        time.sleep(3 * REPLY_SECONDS)
        self.log.seek(0)
        report = re.search(rb"SUMMARY: \w+Sanitizer.*", self.log.read())
        if report or (self.process.poll() or 0) < 0:
            fail(
                f"the server has crashed: {report[0].decode(errors='replace')!r}"
                if report
                else "the server has crashed"
            )
        if self.process.poll():
            fail(f"the server has exited with {self.process.returncode}")
        if self.process.poll() is not None:
            return 0.0
        seconds, memory = (now - then for now, then in zip(self.costs(), before, strict=True))
        if 0 < MOST_BYTES < memory:
            fail(f"the server has asked for {memory:,.0f} bytes")
        return max(memory, LEAST_BYTES) if MEASURES_MEMORY else max(seconds, LEAST_SECONDS)


def cost_of(command: list[str], data: bytes, port: int) -> float:
    if connect(port):
        fail(f"another server listens at port {port}: stop it, or give --port", 2)
    server = Server(command)
    try:
        return server.cost_of(data, port)
    finally:
        with contextlib.suppress(OSError):
            os.killpg(server.process.pid, signal.SIGKILL)
        server.process.wait()


def test_growth(command: list[str], port: int) -> None:
    """Doubles the size until a cost has outgrown it twice."""
    size, last = SIZES
    previous, steep_steps = 0.0, 0
    while size <= last:
        script = Path(__file__).with_name("make-input.py")
        cost = cost_of(command, subprocess.check_output([sys.executable, script, str(size)]), port)
        steep_steps += 0 < previous < cost / 2**ALLOWED_POWER
        if steep_steps == 2 or (not MEASURES_MEMORY and cost > SLOW_SECONDS):
            fail(f"the cost still outgrows the input, at {size:,} bytes")
        size, previous = 2 * size, cost


def main() -> None:
    words = sys.argv[1:]
    own, command = (words[: words.index("--")], words[words.index("--") + 1 :]) if "--" in words else (words, [])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("input", type=Path, nargs="?" if SIZES and command else None)
    parser.add_argument("--port", type=int, default=PORT)
    options = parser.parse_args(own)
    if not command:
        send(options.input.read_bytes(), options.port, lambda client: read_reply(client, REPLY_SECONDS))
        time.sleep(5 * REPLY_SECONDS)
        if not connect(options.port):
            fail("the server no longer listens")
    elif options.input:
        cost_of(command, options.input.read_bytes(), options.port)
    else:
        test_growth(command, options.port)
    print("the server has come to no harm")


if __name__ == "__main__":
    main()
