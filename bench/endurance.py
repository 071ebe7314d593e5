#!/usr/bin/env python3
"""The engine's own memory and time: over a long search, and while it loads many seeds."""

import argparse
import json
import os
import random
import subprocess
import time
from pathlib import Path

import builds
from fuzzers import Trial
from trials import Work, median_and_range, trial_of

WINDOWS = 10
LOG = builds.WORK / "endurance.log"


def start(trial: Trial, program: Path, *options: object) -> subprocess.Popen[bytes]:
    command = [builds.wayfuzz() / "wayfuzz", "run", "-i", trial.seeds, "-o", trial.folder, *options, "--", program]
    return subprocess.Popen(trial.pinned(command), stdout=subprocess.DEVNULL, stderr=LOG.open("w"))


def megabytes(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(field)), 0)


def own_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def long_search(seconds: int) -> None:
    print("| Minutes | Resident MB | Waypoints | Runs and patterns a second | The engine's µs for each |")
    print("| --- " * 5 + "|")
    with trial_of(Work("sqlite", "edges", seconds, 4096), 1) as trial:
        engine = start(trial, builds.for_wayfuzz("sqlite", "cmp,mem,perf"), "--seed", 1, "--time", seconds + 2)
        runs = 0
        spent = 0.0
        step = seconds / WINDOWS
        for window in range(1, WINDOWS + 1):
            time.sleep(step)
            stats = json.loads((trial.folder / "stats.json").read_text())
            more_runs = stats["execs"] + stats["patterns"] - runs
            more_spent = own_seconds(engine.pid) - spent
            if not more_runs:
                engine.kill()
                raise SystemExit(f"the search has stalled or died, after {more_spent:.0f} s of work: see {LOG}")
            runs = runs + more_runs
            spent = spent + more_spent
            size = f"{megabytes(engine.pid, 'VmRSS'):.0f} | {stats['waypoints']:,}"
            print(
                f"| {window * step / 60:.0f} | {size} | {more_runs / step:,.0f} | {1e6 * more_spent / more_runs:.1f} |",
                flush=True,
            )
        engine.wait()


def load(count: int, seed: int) -> tuple[float, float]:
    """Returns the milliseconds, and the most megabytes."""
    dice = random.Random(seed)
    corpus = [bytes(dice.choices(b'<>/=&;![]"ab ', k=dice.randrange(200))) for _ in range(count)]
    with trial_of(Work("expat", "edges", 0, 4096), seed, corpus=corpus) as trial:
        program = builds.for_wayfuzz("expat", "cmp")
        began = time.monotonic()
        peak = 0.0
        engine = start(trial, program, "--runs", 0, "--time", 120)
        while engine.poll() is None:
            peak = max(peak, megabytes(engine.pid, "VmHWM"))
            time.sleep(0.005)
        return 1e3 * (time.monotonic() - began), peak


def many_seeds() -> None:
    print("| Seeds | Milliseconds | Peak MB |\n| --- | --- | --- |")
    for count in (10_000, 100_000):
        times, peaks = zip(*(load(count, seed) for seed in range(3)), strict=True)
        print(f"| {count:,} | {median_and_range(times)} | {median_and_range(peaks)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=("search", "seeds"))
    parser.add_argument("--seconds", type=int, default=1800)
    options = parser.parse_args()
    long_search(options.seconds) if options.work == "search" else many_seeds()


if __name__ == "__main__":
    main()
