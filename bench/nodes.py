#!/usr/bin/env python3
"""The edges of two nodes that sync through a folder, against those of two workers in one campaign."""

import argparse
import json
import statistics
from dataclasses import replace

import builds
import fuzzers
from progress import snapshot
from trials import CORES, Work, judged, median_and_range, on_each_core, trial_of


def synced(work: Work, seed: int) -> tuple[float, float]:
    """Returns the edges, and the larger share of its time that a node spent on syncing."""
    with trial_of(work, seed) as trial:
        fuzz = fuzzers.wayfuzz(work.target, "cmp", "--sync", str(trial.folder / "store"))
        nodes = [replace(trial, folder=trial.folder / str(n), seed=seed + 100 * n, cores=[CORES[n]]) for n in (0, 1)]
        list(on_each_core(fuzz, nodes))
        # Under their own names, so many would not fit on a command line.
        inputs = [path for node in nodes for path in snapshot(node.folder, trial.seeds.with_name(node.folder.name))]
        figures = [json.loads((node.folder / "stats.json").read_text()) for node in nodes]
        return judged(work, inputs), max(stats["sync"]["time_s"] / stats["elapsed_s"] for stats in figures)


def together(work: Work, seed: int) -> float:
    with trial_of(work, seed) as trial:
        return judged(work, fuzzers.wayfuzz(work.target, "cmp", "-j", "2")(replace(trial, cores=CORES[:2])).inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["cmark"])
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    print("| Library | Two nodes | `-j 2` | Ratio | Time syncing, at most |\n| --- | --- | --- | --- | --- |")
    for target in options.targets:
        work = Work(target, "edges", 60, 4096)
        seeds = range(1, options.trials + 1)
        builds.judge(target)
        nodes, shares = zip(*(synced(work, seed) for seed in seeds), strict=True)
        workers = [together(work, seed) for seed in seeds]
        ratio = statistics.median(nodes) / statistics.median(workers)
        print(
            f"| `{target}` | {median_and_range(nodes)} | {median_and_range(workers)} | {ratio:.2f} | {max(shares):.1%} |"
        )


if __name__ == "__main__":
    main()
