#!/usr/bin/env python3
"""Runs per second with a second worker, and with a library of each size linked in but not called."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

import builds
import fuzzers
from fuzzers import Fuzzer
from trials import CORES, Work, median_and_range, trial_of

TRIALS = 5


def compare(work: Work, entrants: Mapping[str, tuple[Fuzzer, Sequence[int]]]) -> None:
    rates: dict[str, list[float]] = {name: [] for name in entrants}
    for seed in range(1, TRIALS + 1):
        for name, (fuzzer, cores) in entrants.items():
            with trial_of(work, seed) as trial:
                rates[name].append(fuzzer(replace(trial, cores=cores)).runs_per_second)
    first = statistics.median(next(iter(rates.values())))
    for name, values in rates.items():
        print(f"| {name} | {median_and_range(values)} | {statistics.median(values) / first:.2f} |", flush=True)


def main() -> None:
    print("| Work | Runs per second | Ratio |\n| --- | --- | --- |")
    workers = {f"`expat`, `-j {n}`": (fuzzers.wayfuzz("expat", "cmp", "-j", str(n)), CORES[-n:]) for n in (1, 2)}
    compare(Work("expat", "runs/s", 10, 4096), workers)
    idle = {
        f"`empty` beside `{library}`": (fuzzers.wayfuzz_on(builds.uncalled(library)), CORES[-1:])
        for library in ("zlib", "sqlite")
    }
    compare(Work("empty", "runs/s", 2, 64), idle)


if __name__ == "__main__":
    main()
