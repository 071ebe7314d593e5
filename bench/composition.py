#!/usr/bin/env python3
"""What `cmp,mem` gains and loses beside its two domains alone: its oom findings, and its edges by the judge."""

import argparse
import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import builds
import fuzzers
from trials import LIBRARIES, Work, judged, mean_and_range, on_each_core, trial_of

PAIR = "cmp,mem"
ALONE = ("cmp", "mem")
WITH_OOMS = ("png", "xz", "stb_image")
MAX_LEN = 4096

# A library, and the domains that it is built with.
Build = tuple[str, str]


@dataclass(frozen=True)
class Score:
    """What one trial found. Only the libraries that have a judge get their edges counted."""

    ooms: frozenset[str]
    edges: float


def measure(wanted: Sequence[Build], seconds: int, trials: int) -> dict[Build, list[Score]]:
    """Runs each build from one byte. The builds take turns, so that a busy spell slows them alike."""
    entrants = {build: fuzzers.wayfuzz_on(builds.without_asan(*build)) for build in wanted}
    for target in {target for target, _ in wanted if target in LIBRARIES}:
        builds.judge(target)

    def score(job: tuple[Build, int]) -> Score:
        build, seed = job
        work = Work(build[0], "edges", seconds, MAX_LEN)
        with trial_of(work, seed) as trial:
            inputs = entrants[build](trial).inputs
            findings = json.loads((trial.folder / "findings.json").read_text())["findings"]
            ooms = frozenset(finding["id"] for finding in findings if finding["kind"] == "oom")
            return Score(ooms, judged(work, inputs) if work.target in LIBRARIES else 0)

    scores = list(on_each_core(score, [(build, seed) for seed in range(1, trials + 1) for build in wanted]))
    return {build: scores[index :: len(wanted)] for index, build in enumerate(wanted)}


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |")


def print_header(*cells: str) -> None:
    print_row(cells)
    print_row("---" for _ in cells)


def ratio(ours: Sequence[float], *others: Sequence[float]) -> str:
    """Returns the ratio of a mean to the best of some others."""
    best = max(map(statistics.mean, others))
    return f"{statistics.mean(ours) / best:.2f}" if best else "none"


def print_ooms(targets: Sequence[str], scores: Mapping[Build, Sequence[Score]]) -> None:
    """Prints a row for each library, and one for all. What any trial found is about as many as there are to find."""
    columns = (*ALONE, PAIR)
    print("Findings of the kind `oom`:\n")
    print_header("Library", *(f"`{domains}`" for domains in columns), "Ratio", "In any trial")
    for label, summed in [*((f"`{target}`", [target]) for target in targets), ("Together", list(targets))]:
        counts = {
            domains: [
                sum(len(score.ooms) for score in trial)
                for trial in zip(*(scores[target, domains] for target in summed), strict=True)
            ]
            for domains in columns
        }
        every_trial = (score for target in summed for domains in columns for score in scores[target, domains])
        distinct = {found for score in every_trial for found in score.ooms}
        cells = (mean_and_range(counts[domains], 1) for domains in columns)
        print_row([label, *cells, ratio(counts[PAIR], *(counts[domains] for domains in ALONE)), str(len(distinct))])
    print()


def print_edges(targets: Sequence[str], scores: Mapping[Build, Sequence[Score]]) -> None:
    print("Edges:\n")
    print_header("Library", "`cmp`", f"`{PAIR}`", "Ratio")
    for target in targets:
        alone, pair = ([score.edges for score in scores[target, domains]] for domains in ("cmp", PAIR))
        print_row([f"`{target}`", mean_and_range(alone, 0), mean_and_range(pair, 0), ratio(pair, alone)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ooms", nargs="*", default=WITH_OOMS, help="the libraries whose oom findings are counted")
    parser.add_argument("--edges", nargs="*", default=LIBRARIES, help="those whose edges are")
    parser.add_argument("--seconds", type=int, default=15)
    parser.add_argument("--trials", type=int, default=4)
    options = parser.parse_args()
    if unjudged := set(options.edges) - set(LIBRARIES):
        parser.error(f"no judge counts the edges of {min(unjudged)}: choose from {', '.join(LIBRARIES)}")
    wanted = [(target, domains) for target in options.ooms for domains in (*ALONE, PAIR)]
    wanted += [(target, domains) for target in options.edges if target not in options.ooms for domains in ("cmp", PAIR)]
    scores = measure(wanted, options.seconds, options.trials)
    if options.ooms:
        print_ooms(options.ooms, scores)
    if options.edges:
        print_edges(options.edges, scores)


if __name__ == "__main__":
    main()
