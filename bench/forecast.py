#!/usr/bin/env python3
"""How near the estimate of new edges comes to what twice the time then brings."""

import argparse
import json
import statistics
from bisect import bisect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import builds
import fuzzers
from trials import Work, on_each_core, trial_of

DOMAINS = "cmp"
LIBRARIES = ("cmark", "expat", "pcre2", "png", "yaml", "zstd")
MAX_LEN = 4096
FIRST_SECONDS = 4
CHECKS_PER_DOUBLING = 4
# Below this share of new edges, wayfuzz says that coverage has levelled off.
PLATEAU = 0.01
# It was wrong to say so if more than this share then came.
MISLEADING = 0.02

Moment = dict[str, Any]


@dataclass(frozen=True)
class Check:
    """An estimate and what then happened, each as a share of the edges at that time."""

    expected: float
    found: float


def edges_of(moment: Moment) -> int:
    return int(moment["figures"]["coverage.edges: keys"])


def edges_at(log: list[Moment], seconds: float) -> float:
    after = bisect(log, seconds, key=lambda moment: moment["elapsed_s"])
    a, b = log[after - 1], log[after]
    part: float = (seconds - a["elapsed_s"]) / (b["elapsed_s"] - a["elapsed_s"])
    return edges_of(a) + part * (edges_of(b) - edges_of(a))


def checks(log: list[Moment]) -> list[Check]:
    """Checks a few estimates in each doubling of the time."""
    found = []
    due: float = FIRST_SECONDS
    for moment in log:
        if moment["elapsed_s"] < due:
            continue
        later = moment["elapsed_s"] + moment["forecast"]["seconds"]
        if later < log[-1]["elapsed_s"]:
            edges = edges_of(moment)
            found.append(Check(moment["forecast"]["new_edges"] / edges, edges_at(log, later) / edges - 1))
        due *= 2 ** (1 / CHECKS_PER_DOUBLING)
    return found


def print_row(label: str, found: list[Check]) -> None:
    errors = [abs(check.expected - check.found) for check in found]
    levelled = [check for check in found if check.expected < PLATEAU]
    cells = [
        f"{statistics.mean(check.expected for check in found):.1%}",
        f"{statistics.mean(check.found for check in found):.1%}",
        f"{statistics.median(errors):.1%} ({max(errors):.1%})",
        f"{len(levelled)} of {len(found)}",
        str(sum(check.found > MISLEADING for check in levelled)),
        f"{max(check.found for check in levelled):.1%}" if levelled else "",
    ]
    print(f"| {label} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", default=LIBRARIES)
    parser.add_argument("--seconds", type=int, default=144)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder for each library's log of progress")
    options = parser.parse_args()
    entrants = {library: fuzzers.wayfuzz(library, DOMAINS) for library in options.libraries}
    for library in options.libraries:
        builds.seeds(library)

    def log_of(library: str) -> list[Moment]:
        with trial_of(Work(library, "edges", options.seconds, MAX_LEN, seed_set=library), options.seed) as trial:
            entrants[library](trial)
            text = (trial.folder / "progress.jsonl").read_text()
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            (options.keep / f"{library}-{options.seed}.jsonl").write_text(text)
        return [json.loads(line) for line in text.splitlines()]

    results = [checks(log) for log in on_each_core(log_of, options.libraries)]
    print("| Library | Expected | Found | Error | Levelled off | Wrongly | Most found after |\n" + "| --- " * 7 + "|")
    for library, found in zip(options.libraries, results, strict=True):
        print_row(f"`{library}`", found)
    print_row("All", [check for found in results for check in found])


if __name__ == "__main__":
    main()
