#!/usr/bin/env python3
"""What the search reaches with each technique left out, as a share of what it reaches with all."""

import argparse
import statistics

import builds
import fuzzers
from trials import Work, judged, on_each_core, trial_of

# As fuzzer/core/src/technique.rs names them, each with the targets that it is meant for. errors.py leaves out the others.
# The last is the compiler's, which runs a `cpuid` only once.
TECHNIQUES = {
    "Replacement": ("png", "xz"),
    "Checksums": ("xz",),
    "Solving": ("derived",),
    "Literals": ("pcre2", "sqlite"),
    "Words": ("pcre2", "sqlite"),
    "Completion": ("expat", "pcre2"),
    "Rarity": ("expat", "sqlite"),
    "Lengths": ("expat", "pcre2"),
    "Trimming": ("expat", "sqlite"),
    "BusySites": ("cmark", "expat", "pcre2"),
    "Cpuid": ("zstd",),
}
NONE = "nothing"


def entrant(technique: str, target: str) -> fuzzers.Fuzzer:
    if technique == "Cpuid":
        return fuzzers.wayfuzz_on(builds.zstd_with_every_cpuid(), without=NONE)
    return fuzzers.wayfuzz(target, "cmp", without=technique)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("techniques", nargs="*", default=list(TECHNIQUES))
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    cases = [(technique, target) for technique in options.techniques for target in TECHNIQUES[technique]]
    cases += [(NONE, target) for target in sorted({target for _, target in cases})]
    entrants = {case: entrant(*case) for case in cases}
    for _, target in cases:
        builds.judge(target)

    def score(job: tuple[tuple[str, str], int]) -> float:
        case, seed = job
        work = Work(case[1], "score" if builds.is_puzzle(case[1]) else "edges", options.seconds, 4096)
        with trial_of(work, seed) as trial:
            return judged(work, entrants[case](trial).inputs)

    results = list(on_each_core(score, [(case, seed) for seed in range(1, options.trials + 1) for case in cases]))
    scores = {case: results[index :: len(cases)] for index, case in enumerate(cases)}

    def share(technique: str, target: str) -> str:
        shares = [value / statistics.median(scores[NONE, target]) for value in scores[technique, target]]
        return f"`{target}` {statistics.median(shares):.2f} ({min(shares):.2f}–{max(shares):.2f})"

    print("| Without | Share of the whole search's median |\n| --- | --- |")
    for technique in (NONE, *options.techniques):
        print(f"| {technique} | {', '.join(share(*case) for case in cases if case[0] == technique)} |")


if __name__ == "__main__":
    main()
