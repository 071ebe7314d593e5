#!/usr/bin/env python3
"""Builds wayfuzz, libFuzzer and AFL++, runs them in turn on one core, and prints a table of the judges' scores."""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import builds
import fuzzers
from fuzzers import Fuzzer, Result, Trial

PEERS: dict[str, Callable[[str], Fuzzer]] = {
    "libFuzzer": fuzzers.libfuzzer,
    "libFuzzer, any length": lambda target: fuzzers.libfuzzer(target, "-len_control=0"),
    "libFuzzer, value profile": lambda target: fuzzers.libfuzzer(target, "-len_control=0", "-use_value_profile=1"),
    "AFL++": lambda target: fuzzers.afl(target, cmplog=False),
    "AFL++, cmplog": lambda target: fuzzers.afl(target, cmplog=True),
}
FOR_COVERAGE = ("libFuzzer", "libFuzzer, any length", "libFuzzer, value profile", "AFL++, cmplog")
FOR_GOALS = ("libFuzzer, value profile", "AFL++, cmplog")


@dataclass(frozen=True)
class Work:
    target: str
    # "runs/s", "score" from a puzzle's judge, or a field of a library's.
    measure: str
    seconds: int
    max_len: int
    domains: tuple[str, ...]
    peers: tuple[str, ...]
    seed_file: str | None = None


WORK = [
    Work("empty", "runs/s", 5, 64, ("cmp", "cmp,mem,perf"), ("libFuzzer", "AFL++")),
    Work("own_main", "runs/s", 5, 64, ("cmp",), ("AFL++",)),
    Work("isort", "score", 10, 64, ("perf", "slow"), FOR_GOALS),
    Work("maze", "score", 10, 128, ("cmp",), FOR_GOALS),
    Work("yaml", "hottest", 30, 256, ("perf",), FOR_GOALS),
    Work("png", "allocation", 10, 4096, ("cmp,mem",), FOR_GOALS, "pixel.png"),
    *(Work(name, "edges", 30, 4096, ("cmp",), FOR_COVERAGE) for name in ("cmark", "expat", "zlib", "zstd")),
]


def score(work: Work, result: Result) -> float:
    if work.measure == "runs/s":
        return result.runs_per_second
    inputs = [path for path in result.inputs if path.stat().st_size <= work.max_len]
    verdict = builds.call([builds.judge(work.target), *inputs])
    return float(verdict.split()[0] if work.measure == "score" else json.loads(verdict)[work.measure])


def one_trial(work: Work, fuzzer: Fuzzer, seed: int, core: int) -> float:
    # In memory, which is where AFL++ is fastest.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        seeds, out = Path(scratch) / "seeds", Path(scratch) / "out"
        seeds.mkdir()
        out.mkdir()
        if work.seed_file:
            shutil.copy(builds.BENCH / "targets" / "seeds" / work.seed_file, seeds)
        else:
            (seeds / "zero").write_bytes(b"\0")
        return score(work, fuzzer(Trial(out, seeds, work.seconds, work.max_len, seed, core)))


def compare(work: Work, with_peers: bool, trials: int, core: int) -> None:
    entrants = {f"wayfuzz `{domains}`": fuzzers.wayfuzz(work.target, domains) for domains in work.domains}
    entrants |= {name: PEERS[name](work.target) for name in work.peers if with_peers}
    scores: dict[str, list[float]] = {name: [] for name in entrants}
    # Turn about, so that a change in the machine falls on all alike.
    for seed in range(1, trials + 1):
        for name, fuzzer in entrants.items():
            scores[name].append(one_trial(work, fuzzer, seed, core))
    medians = {name: statistics.median(values) for name, values in scores.items()}
    best_peer = max((medians[name] for name in work.peers if with_peers), default=0)
    label = f"`{work.target}`, {work.measure}, {work.seconds} s"
    for name, values in scores.items():
        ratio = f"{medians[name] / best_peer:,.2f}" if best_peer and name not in PEERS else ""
        print(f"| {label} | {name} | {medians[name]:,.0f} | {min(values):,.0f} to {max(values):,.0f} | {ratio} |")
        label = ""
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [work.target for work in WORK]
    parser.add_argument("targets", nargs="*", help=f"some of: {', '.join(names)} (default: all)")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--no-peers", action="store_true", help="run wayfuzz alone, as when tuning it")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(names):
        parser.error(f"no benchmark is called {unknown.pop()}")
    print("| Work | Fuzzer | Median | Range | Times the best peer |\n| --- | --- | --- | --- | --- |")
    for work in WORK:
        if work.target in (options.targets or names):
            compare(work, not options.no_peers, options.trials, options.core)


if __name__ == "__main__":
    main()
