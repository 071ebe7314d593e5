#!/usr/bin/env python3
"""The edges that wayfuzz and each peer reach on real libraries, by the judge."""

import argparse
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

import builds
import fuzzers
import kept
from fuzzers import PEERS, Fuzzer
from trials import LIBRARIES, Work, judged, median_and_range, on_each_core, trial_of

RIVALS = ("libFuzzer", "libFuzzer, any length", "libFuzzer, value profile", "AFL++, cmplog")
FAIR_RIVALS = (*RIVALS, "LibAFL")
# A peer whose first trial is below this share of the leading peer's median gets no more.
CONTENDING = 0.9


def race(work: Work, ours: Fuzzer, rivals: Mapping[str, Fuzzer], trials: int, folder: Path | None = None) -> float:
    """Prints a row, and returns wayfuzz's ratio to the best peer. The folder keeps each trial's result."""
    entrants = {"wayfuzz": ours, **rivals}
    scores: dict[str, list[float]] = {name: [] for name in entrants}
    builds.judge(work.target)
    if work.seed_set:
        builds.seeds(work.seed_set)
    if work.has_dictionary:
        builds.dictionary(work.target)

    def run(name: str, seed: int) -> float:
        with trial_of(work, seed) as trial:
            return judged(work, entrants[name](trial).inputs)

    def score(job: tuple[str, int]) -> float:
        return kept.result(folder, work, *job, lambda: run(*job))

    def run_trials(jobs: Sequence[tuple[str, int]]) -> None:
        for (name, _), edges in zip(jobs, on_each_core(score, jobs), strict=True):
            scores[name].append(edges)

    run_trials([(name, 1) for name in rivals])
    while True:
        best_peer = max(statistics.median(scores[name]) for name in rivals)
        contenders = ["wayfuzz", *(name for name in rivals if scores[name][0] >= CONTENDING * best_peer)]
        jobs = [(name, seed) for seed in range(1, trials + 1) for name in contenders if seed > len(scores[name])]
        if not jobs:
            break
        run_trials(jobs)
    ratio = statistics.median(scores["wayfuzz"]) / best_peer
    print(f"| `{work.target}` | {' | '.join(map(median_and_range, scores.values()))} | {ratio:.2f} |", flush=True)
    return ratio


def compare(target: str, names: Sequence[str], options: argparse.Namespace) -> float:
    work = Work(target, "edges", options.seconds, 4096)
    if not options.one_byte:
        work = Work(target, "edges", options.seconds, None, seed_set=target, has_dictionary=True)
    rivals = {name: PEERS[name](target) for name in names}
    return race(work, fuzzers.wayfuzz(target, "cmp"), rivals, options.trials, options.keep)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=LIBRARIES)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--one-byte", action="store_true", help="start from one byte, with no dictionary")
    parser.add_argument("--peers", nargs="+", choices=PEERS, help="race only these")
    kept.add_option(parser)
    options = parser.parse_args()
    names = options.peers or (RIVALS if options.one_byte else FAIR_RIVALS)
    print(f"| Library | wayfuzz | {' | '.join(names)} | Ratio |\n{'| --- ' * (len(names) + 3)}|")
    ratios = [compare(target, names, options) for target in options.targets]
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
