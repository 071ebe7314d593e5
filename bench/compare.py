#!/usr/bin/env python3
"""Builds wayfuzz, libFuzzer and AFL++, runs them in turn, and prints a table of the judges' scores."""

import argparse
import statistics

import builds
import fuzzers
from fuzzers import PEERS
from trials import Work, judged, median_and_range, on_each_core, trial_of

FOR_GOALS = ("libFuzzer, value profile", "AFL++, cmplog")
# The number of trials that a peer gets on a goal. In a race of speed it gets as many as wayfuzz.
PEER_TRIALS = 3
# A larger ratio only says that the peers never passed some check, so it is left out.
LARGEST_RATIO = 1000

WORK = [
    Work("empty", "runs/s", 5, 64, ("cmp", "cmp,mem,perf"), ("libFuzzer", "AFL++")),
    Work("own_main", "runs/s", 5, 64, ("cmp",), ("AFL++",)),
    Work("isort", "score", 10, 64, ("perf", "slow"), FOR_GOALS),
    Work("maze", "score", 10, 128, ("cmp",), FOR_GOALS),
    Work("yaml", "hottest", 30, 256, ("perf",), FOR_GOALS),
    Work("gates", "score", 10, 64, ("cmp",), FOR_GOALS),
    Work("derived", "score", 10, 64, ("cmp",), FOR_GOALS),
    Work("header", "score", 30, 64, ("cmp,mem",), FOR_GOALS),
    Work("brackets", "score", 10, 256, ("perf",), FOR_GOALS),
    Work("words", "score", 10, 256, ("perf",), FOR_GOALS),
    *(Work(name, "allocation", 60, 4096, ("cmp,mem",), FOR_GOALS) for name in ("png", "xz")),
]
# These compare domains with wayfuzz's own default, which comes first.
FEEDBACK = [
    Work("expat", "edges", 30, 4096, ("cmp", "cmp,chatty")),
    *(Work(name, "valid_edges", 15, 4096, ("cmp", "cmp,valid")) for name in ("expat", "yaml")),
    Work("expat-patched", "pairs", 15, 4096, ("cmp", "cmp,diff"), seed_file="dtd.xml", warm_up=15),
]


def warm_corpus(work: Work) -> list[bytes]:
    with trial_of(work, 0, work.warm_up) as trial:
        return [path.read_bytes() for path in fuzzers.wayfuzz(work.target, "cmp")(trial).inputs]


def compare(work: Work, with_peers: bool, trials: int) -> None:
    entrants = {f"wayfuzz `{domains}`": fuzzers.wayfuzz(work.target, domains) for domains in work.domains}
    entrants |= {name: PEERS[name](work.target) for name in work.peers if with_peers}
    corpus = warm_corpus(work) if work.warm_up else []
    is_timed = work.measure == "runs/s"
    if not is_timed:
        builds.judge(work.target)

    def score_and_files(job: tuple[int, str]) -> tuple[float, int]:
        with trial_of(work, job[0], corpus=corpus) as trial:
            result = entrants[job[1]](trial)
            return result.runs_per_second if is_timed else judged(work, result.inputs), len(result.inputs)

    # The entrants take turns, so that a drift in the machine's speed affects them alike.
    jobs = [(seed, name) for seed in range(1, trials + 1) for name in entrants]
    jobs = [(seed, name) for seed, name in jobs if is_timed or name not in work.peers or seed <= PEER_TRIALS]
    results = list(map(score_and_files, jobs) if is_timed else on_each_core(score_and_files, jobs))
    outcomes = {name: [results[index] for index, job in enumerate(jobs) if job[1] == name] for name in entrants}
    columns = {name: list(zip(*rows, strict=True)) for name, rows in outcomes.items()}
    rivals = work.peers if work.peers else list(entrants)[:1]
    best = max((statistics.median(columns[name][0]) for name in rivals if name in columns), default=0)
    label = f"`{work.target}`, {work.measure}, {work.seconds} s"
    for name, (scores, files) in columns.items():
        is_comparable = statistics.median(scores) < LARGEST_RATIO * best and name not in rivals
        ratio = f"{statistics.median(scores) / best:,.2f}" if is_comparable else ""
        print(f"| {label} | {name} | {median_and_range(scores)} | {ratio} | {max(files):,} |", flush=True)
        label = ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="such as empty or zlib (default: all)")
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true", help="run wayfuzz alone, as when tuning it")
    parser.add_argument("--feedback", action="store_true", help="compare domains with the default, and not with peers")
    options = parser.parse_args()
    table = FEEDBACK if options.feedback else WORK
    if unknown := set(options.targets) - {work.target for work in table}:
        parser.error(f"no benchmark is called {unknown.pop()}")
    builds.wayfuzz()
    print("| Work | Fuzzer | Score | Ratio | Files |\n| --- | --- | --- | --- | --- |")
    for work in table:
        if work.target in options.targets or not options.targets:
            compare(work, not options.no_peers, options.trials)


if __name__ == "__main__":
    main()
