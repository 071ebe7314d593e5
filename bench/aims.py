#!/usr/bin/env python3
"""The seconds to reach ten lines with --aim, against the default search.

`draw` times the default and draws the lines, into aims.json. `race` aims at each of them.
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
EARLIEST, LATEST, TRIALS = 10, 120, 5
# The default's inputs wait this long on average to be saved. One that reaches an aim is saved at once.
SAVING_DELAY = 1


def by_default(job: tuple[str, int]) -> dict[str, float]:
    target, seed = job
    with trial_of(Work(target, "edges", LATEST, 4096), seed) as trial:
        kept = lines.watch(trial, builds.for_wayfuzz(target, "cmp"), [], lambda _: False)
        return {line: seconds - SAVING_DELAY for line, seconds in lines.arrivals(target, kept).items()}


def draw() -> None:
    drawn = []
    for target, count in LINES_OF.items():
        builds.for_wayfuzz(target, "cmp")
        lines.lines_of_blocks(target)
        trials = list(on_each_core(by_default, [(target, seed) for seed in range(1, TRIALS + 1)]))
        times = {line: [min(LATEST, trial.get(line, LATEST)) for trial in trials] for line in set().union(*trials)}
        fitting = sorted(line for line, each in times.items() if EARLIEST <= statistics.median(each) < LATEST)
        print(f"{target}: {len(fitting)} lines fit", flush=True)
        for line in random.Random(1).sample(fitting, count):
            drawn.append({"target": target, "line": line, "default_s": [round(each, 1) for each in times[line]]})
    DRAWN.write_text("[\n" + ",\n".join(map(json.dumps, drawn)) + "\n]\n")


def aimed(job: tuple[str, str, int]) -> float:
    target, line, seed = job
    reached_s, judged = math.inf, 0

    def is_done(kept: list[tuple[float, Path]]) -> bool:
        """The judge is asked only once wayfuzz claims the line, so as to leave it the core."""
        nonlocal reached_s, judged
        if (trial.folder / "stats.json").exists() and json.loads((trial.folder / "stats.json").read_text())[
            "aims_reached"
        ]:
            reached_s, judged = lines.arrivals(target, sorted(kept[judged:])).get(line, math.inf), len(kept)
        return reached_s < math.inf

    with trial_of(Work(target, "edges", LATEST, 4096), seed) as trial:
        lines.watch(trial, builds.for_wayfuzz(target, "cmp,near"), ["--aim", line], is_done)
    return min(reached_s, LATEST)


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.1f} ({min(seconds):.1f}–{max(seconds):.1f})"


def race(trials: int) -> None:
    drawn, ratios = json.loads(DRAWN.read_text()), []
    for target in LINES_OF:
        builds.for_wayfuzz(target, "cmp,near")
        lines.lines_of_blocks(target)
    results = on_each_core(
        aimed, [(aim["target"], aim["line"], seed) for aim in drawn for seed in range(1, trials + 1)]
    )
    print("| Library | Line | By default | Aimed | Ratio |\n| --- | --- | --- | --- | --- |")
    for aim in drawn:
        seconds = [next(results) for _ in range(trials)]
        ratios.append(statistics.median(aim["default_s"]) / statistics.median(seconds))
        cells = (f"`{aim['target']}`", aim["line"], spread(aim["default_s"]), spread(seconds), f"{ratios[-1]:.1f}")
        print("|", " | ".join(cells), "|", flush=True)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=("draw", "race"))
    parser.add_argument("--trials", type=int, default=TRIALS)
    options = parser.parse_args()
    draw() if options.work == "draw" else race(options.trials)


if __name__ == "__main__":
    main()
