#!/usr/bin/env python3
"""The seconds to reach ten lines with --aim, against the default search.

The lines in aims.json were drawn before any tuning. Each race also draws as many afresh, which tuning has not seen.
"""

import argparse
import json
import math
import random
import statistics
from pathlib import Path

import builds
import lines
from trials import Work, on_each_core, trial_of

DRAWN = builds.BENCH / "aims.json"
LINES_OF = {"cmark": 3, "expat": 3, "pcre2": 4}
# A line is drawn only if the default search reaches it between these seconds.
EARLIEST = 10
LATEST = 120
# The default's inputs wait this long on average to be saved. One that reaches an aim is saved at once.
SAVING_DELAY = 1


def by_default(job: tuple[str, int]) -> dict[str, float]:
    target, seed = job
    with trial_of(Work(target, "edges", LATEST, 4096), seed) as trial:
        kept = lines.watch(trial, builds.for_wayfuzz(target, "cmp"), [], lambda _: False)
        return {line: seconds - SAVING_DELAY for line, seconds in lines.arrivals(target, kept).items()}


def draw(target: str, trials: list[dict[str, float]], seed: int) -> list[str]:
    times = {line: seconds_to(line, trials) for line in set().union(*trials)}
    fitting = sorted(line for line, each in times.items() if EARLIEST <= statistics.median(each) < LATEST)
    return random.Random(seed).sample(fitting, LINES_OF[target])


def seconds_to(line: str, trials: list[dict[str, float]]) -> list[float]:
    return [min(LATEST, max(SAVING_DELAY, trial.get(line, LATEST))) for trial in trials]


def aimed(job: tuple[str, str, int]) -> float:
    target, line, seed = job
    reached_s = math.inf
    judged = 0

    def is_done(kept: list[tuple[float, Path]]) -> bool:
        """Returns whether the line is reached. The judge shares the core, so it runs only once wayfuzz says so."""
        nonlocal reached_s, judged
        if (trial.folder / "stats.json").exists() and json.loads((trial.folder / "stats.json").read_text())[
            "aims_reached"
        ]:
            reached_s = lines.arrivals(target, sorted(kept[judged:])).get(line, math.inf)
            judged = len(kept)
        return reached_s < math.inf

    with trial_of(Work(target, "edges", LATEST, 4096), seed) as trial:
        lines.watch(trial, builds.for_wayfuzz(target, "cmp,near"), ["--aim", line], is_done)
    return min(reached_s, LATEST)


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.1f} ({min(seconds):.1f}–{max(seconds):.1f})"


def race(drawn: dict[str, list[str]], defaults: dict[str, list[dict[str, float]]], seeds: range) -> None:
    aims = [(target, line) for target, some in drawn.items() for line in some]
    ratios = []
    results = on_each_core(aimed, [(*aim, seed) for aim in aims for seed in seeds])
    print("| Library | Line | By default | Aimed | Ratio |\n| --- | --- | --- | --- | --- |")
    for target, line in aims:
        default = seconds_to(line, defaults[target])
        seconds = [next(results) for _ in seeds]
        ratios.append(statistics.median(default) / statistics.median(seconds))
        print(f"| `{target}` | {line} | {spread(default)} | {spread(seconds)} | {ratios[-1]:.1f} |", flush=True)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--draw", type=int, default=2, metavar="SEED", help="for the fresh lines")
    options = parser.parse_args()
    seeds = range(1, options.trials + 1)
    for target in LINES_OF:
        for domains in ("cmp", "cmp,near"):
            builds.for_wayfuzz(target, domains)
        lines.lines_of_blocks(target)
    trials = on_each_core(by_default, [(target, seed) for target in LINES_OF for seed in seeds])
    defaults = {target: [next(trials) for _ in seeds] for target in LINES_OF}
    race(json.loads(DRAWN.read_text()), defaults, seeds)
    race({target: draw(target, defaults[target], options.draw) for target in LINES_OF}, defaults, seeds)


if __name__ == "__main__":
    main()
