#!/usr/bin/env python3
"""The edges that wayfuzz and each peer reach on real libraries, by the judge. Each trial has a core to itself."""

import argparse
import statistics

import builds
import fuzzers
from fuzzers import PEERS
from trials import LIBRARIES, Work, judged, on_each_core, trial_of

RIVALS = ("libFuzzer", "libFuzzer, any length", "libFuzzer, value profile", "AFL++, cmplog")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=LIBRARIES)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()
    entrants = {
        target: [fuzzers.wayfuzz(target, "cmp"), *(PEERS[name](target) for name in RIVALS)]
        for target in options.targets
    }
    for target in options.targets:
        builds.judge(target)

    def round_of(job: tuple[str, int]) -> list[float]:
        """Every entrant in turn, with one seed and on one core."""
        work, scores = Work(job[0], "edges", options.seconds, 4096), []
        for fuzzer in entrants[work.target]:
            with trial_of(work, job[1]) as trial:
                scores.append(judged(work, fuzzer(trial).inputs))
        return scores

    jobs = [(target, seed) for target in options.targets for seed in range(1, options.trials + 1)]
    rounds, ratios = dict(zip(jobs, on_each_core(round_of, jobs), strict=True)), []
    print(f"| Library | wayfuzz | {' | '.join(RIVALS)} | Ratio |\n{'| --- ' * (len(RIVALS) + 3)}|")
    for target in options.targets:
        columns = list(zip(*(scores for job, scores in rounds.items() if job[0] == target), strict=True))
        ours, *theirs = map(statistics.median, columns)
        ratios.append(ours / max(theirs))
        cells = (f"{statistics.median(column):,.0f} ({min(column):,.0f}–{max(column):,.0f})" for column in columns)
        print(f"| `{target}` | {' | '.join(cells)} | {ratios[-1]:.2f} |")
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
