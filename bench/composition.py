#!/usr/bin/env python3
"""The largest request over time for `cmp`, `mem` and the pair, and how soon each finds a bomb."""

import json
import math
import statistics
from collections.abc import Sequence

import builds
import fuzzers
from trials import Work, judged, trial_of

DOMAINS = ("cmp", "mem", "cmp,mem")
MOMENTS = (0.03, 0.1, 0.3, 1, 3)
CURVE_TRIALS = 3
BOMB_TRIALS = 61
WORK = [Work("png", "allocation", 5, 4096, seed_file="pixel.png"), Work("header", "score", 5, 64)]


def largest_request(work: Work, domains: str, seconds: float) -> float:
    def one(seed: int) -> float:
        with trial_of(work, seed, seconds) as trial:
            return judged(work, fuzzers.wayfuzz(work.target, domains)(trial).inputs)

    return statistics.median(map(one, range(1, CURVE_TRIALS + 1)))


def seconds_to_bomb(work: Work, domains: str) -> Sequence[float]:
    """Returns each trial's time to a request past the default memory limit. It stops if the first three have none."""
    times: list[float] = []
    while len(times) < BOMB_TRIALS and times[:3] != [math.inf] * 3:
        with trial_of(work, len(times) + 1) as trial:
            fuzzers.wayfuzz(work.target, domains, "--stop-on-finding")(trial)
            findings = json.loads((trial.folder / "findings.json").read_text())["findings"]
            times.append(min((found["found_s"] for found in findings if found["kind"] == "oom"), default=math.inf))
    return sorted(times)


def main() -> None:
    builds.wayfuzz()
    print(f"| Target | Domains | {' | '.join(f'{moment} s' for moment in MOMENTS)} | Seconds to a bomb | Quartiles |")
    print("| --- " * (len(MOMENTS) + 4) + "|")
    for work in WORK:
        for domains in DOMAINS:
            curve = [f"{largest_request(work, domains, moment):.2g}" for moment in MOMENTS]
            times = seconds_to_bomb(work, domains)
            low, middle, high = (f"{times[len(times) * k // 4]:.3f}".replace("inf", "over 5") for k in (1, 2, 3))
            print(f"| `{work.target}` | `{domains}` | {' | '.join(curve)} | {middle} | {low} to {high} |", flush=True)


if __name__ == "__main__":
    main()
