#!/usr/bin/env python3
"""Speed and edges from large seeds, and the speed of targets with an unusual start-up. No fuzzer is given a length limit."""

import argparse
import os
import random
import statistics
import struct
from collections.abc import Mapping

import builds
import edges
import fuzzers
from fuzzers import PEERS, Fuzzer
from trials import Work, median_and_range, trial_of

SIZES = (1_000, 100_000, 1_000_000, 5_000_000)
# The flags of archive.c for each start-up, as a harness and as a program with a `main`.
START_UPS = {
    "a harness": ("", "-DSLOW_START", "-DLOCK", "-DTHREAD"),
    "a program": ("-DPROGRAM", "-DPROGRAM -DLOCK", "-DPROGRAM -DTHREAD"),
}


def archive(size: int) -> bytes:
    data = bytearray(random.Random(size).randbytes(size))
    table = size // 3
    data[table : table + 4] = b"TABL"
    data[-4:] = table.to_bytes(4, "little")
    return bytes(data)


def ours(flags: str) -> Fuzzer:
    label = "wayfuzz-" + flags.replace(" ", "")
    program = builds.build("archive", label, builds.wayfuzz() / "wayfuzz-cc", flags, "")
    return fuzzers.wayfuzz_on(program, arguments=["@@"] if "-DPROGRAM" in flags else [])


def speeds(entrants: Mapping[str, Fuzzer], size: int, seconds: int, trials: int) -> dict[str, list[float]]:
    """Returns each trial's runs per second on inputs of at least half the seed's size, as the target counts them."""
    scores: dict[str, list[float]] = {name: [] for name in entrants}
    for seed in range(1, trials + 1):
        for name, fuzzer in entrants.items():
            with trial_of(Work("archive", "runs/s", seconds, None), seed) as trial:
                (trial.seeds / "zero").write_bytes(archive(size))
                counter = trial.folder.with_name("counter")
                counter.write_bytes(struct.pack("QQ", size // 2, 0))
                os.environ["ARCHIVE_COUNTER"] = str(counter)
                fuzzer(trial)
                scores[name].append(struct.unpack("QQ", counter.read_bytes())[1] / seconds)
    return scores


def sizes(seconds: int, trials: int) -> None:
    peers = {name: PEERS[name]("archive") for name in ("libFuzzer", "AFL++")}
    entrants = {"wayfuzz": ours(""), **peers, "wayfuzz, a program with `@@`": ours("-DPROGRAM")}
    print(f"| Seed's bytes | {' | '.join(entrants)} |\n{'| --- ' * (len(entrants) + 1)}|")
    for size in SIZES:
        row = speeds(entrants, size, seconds, trials).values()
        print(f"| {size:,} | {' | '.join(map(median_and_range, row))} |", flush=True)


def start_ups(seconds: int, trials: int) -> None:
    print("| Target | Flags | Runs per second | Ratio |\n| --- | --- | --- | --- |")
    for kind, variants in START_UPS.items():
        scores = speeds({flags: ours(flags) for flags in variants}, SIZES[0], seconds, trials)
        for flags, runs in scores.items():
            ratio = statistics.median(runs) / statistics.median(scores[variants[0]])
            print(f"| {kind} | {flags} | {median_and_range(runs)} | {ratio:.2f} |", flush=True)


def images(seconds: int, trials: int) -> None:
    rivals = {name: PEERS[name]("png") for name in ("libFuzzer", "libFuzzer, value profile", "AFL++, cmplog")}
    print(f"| Library | wayfuzz | {' | '.join(rivals)} | Ratio |\n{'| --- ' * (len(rivals) + 3)}|")
    work = Work("png", "edges", seconds, None, seed_set="png-large", has_dictionary=True)
    edges.race(work, fuzzers.wayfuzz("png", "cmp"), rivals, trials)


def main() -> None:
    subjects = {"sizes": (sizes, 4), "start-ups": (start_ups, 5), "images": (images, 20)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subject", choices=subjects)
    parser.add_argument("--seconds", type=int)
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    measure, seconds = subjects[options.subject]
    measure(options.seconds or seconds, options.trials)


if __name__ == "__main__":
    main()
