#!/usr/bin/env python3
"""The places of real memory errors that wayfuzz and each peer find, with ASan, ordinary seeds and a dictionary."""

import argparse
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import builds
import fuzzers
import kept
from fuzzers import PEERS, Fuzzer
from places import places
from trials import Work, mean_and_range, on_each_core, trial_of

RIVALS = ("libFuzzer", "LibAFL", "AFL++, cmplog")
# A trial's places, and its runs per second.
Score = tuple[set[str], float]


def entrant(name: str, target: str) -> Fuzzer:
    """A name is that of a peer, `wayfuzz`, `wayfuzz@COMMIT`, `wayfuzz+DOMAINS`, `wayfuzz-TECHNIQUE` or `sanitized`."""
    if name in PEERS:
        return PEERS[name](target)
    if name == "sanitized":
        return fuzzers.wayfuzz_on(
            builds.without_asan(target, "cmp"), "--sanitized", str(builds.for_wayfuzz(target, "cmp"))
        )
    sign, rest = name.removeprefix("wayfuzz")[:1], name.removeprefix("wayfuzz")[1:]
    if sign == "@":
        commands = builds.wayfuzz_at(rest)
        return fuzzers.wayfuzz_from(commands, builds.for_commands(commands, target, "cmp"))
    return fuzzers.wayfuzz(target, f"cmp,{rest}" if sign == "+" else "cmp", without=rest if sign == "-" else None)


def race(target: str, names: Sequence[str], seconds: int, trials: int, folder: Path | None) -> dict[str, list[Score]]:
    """Runs the trials that the folder has no result of."""
    work = Work(target, "places", seconds, None, seed_set=target, has_dictionary=True)
    entrants = {name: entrant(name, target) for name in names}
    builds.for_libfuzzer(target)
    builds.dictionary(target)

    def run(name: str, seed: int) -> tuple[list[str], float]:
        with trial_of(work, seed) as trial:
            result = entrants[name](trial)
            return sorted(places(target, result.inputs)), result.runs_per_second

    def score(job: tuple[str, int]) -> Score:
        found, runs_per_second = kept.result(folder, work, *job, lambda: run(*job))
        return set(found), runs_per_second

    scores = list(on_each_core(score, [(name, seed) for seed in range(1, trials + 1) for name in names]))
    return {name: scores[index :: len(names)] for index, name in enumerate(names)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=builds.WITH_ERRORS)
    parser.add_argument("--entrants", nargs="+", default=["wayfuzz", *RIVALS], help=entrant.__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--trials", type=int, default=5)
    kept.add_option(parser)
    options = parser.parse_args()
    names = options.entrants
    header = f"| Library | {' | '.join(names)} |\n{'| --- ' * (len(names) + 1)}|"

    def print_row(label: str, cells: Iterable[str]) -> None:
        print(f"| {label} | {' | '.join(cells)} |", flush=True)

    print(f"Places:\n\n{header}")
    results: dict[str, dict[str, list[Score]]] = {}
    for target in options.targets:
        results[target] = race(target, names, options.seconds, options.trials, options.keep)
        counts = {name: [len(found) for found, _ in results[target][name]] for name in names}
        print_row(f"`{target}`", (mean_and_range(counts[name], 1) for name in names))
    sums = {
        name: [sum(len(each[name][n][0]) for each in results.values()) for n in range(options.trials)] for name in names
    }
    print_row("Sum", (mean_and_range(sums[name], 1) for name in names))

    print(f"\nRuns per second:\n\n{header}")
    for target, scores in results.items():
        print_row(f"`{target}`", (mean_and_range([runs for _, runs in scores[name]], 0) for name in names))

    print(f"\nThe trials that found each place:\n\n{header}")
    for target, scores in results.items():
        times = {name: Counter(place for found, _ in scores[name] for place in found) for name in names}
        for place in sorted(set().union(*times.values())):
            print_row(f"`{target}`, `{place}`", (str(times[name][place]) for name in names))


if __name__ == "__main__":
    main()
