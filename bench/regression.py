#!/usr/bin/env python3
"""Compares the working tree with a commit, in speed, in scaling to two workers, and in edges.

Each build compiles its own targets. A trial runs both builds in turn, with one seed and on the same cores, and gives
a ratio of new to old. The exit code is 1 if the median of some measure's ratios is under 0.97, or a corpus differs.
"""

import argparse
import json
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic

import builds
import fuzzers
from fuzzers import Fuzzer
from trials import CORES, LIBRARIES, Outcome, Work, judged, on_each_core, trial_of

BASELINE = "c7173fe"
LOWEST_RATIO = 0.97
MAX_LEN = 4096
# The targets of the speed measure, each with its longest input.
SPEED_TARGETS = {"empty": 64, "expat": MAX_LEN}
SCALING_TARGET = "expat"
# The edges of these libraries vary little between trials. Those of png and zstd jump when a checksum is passed.
DEFAULT_LIBRARIES = ("cmark", "expat", "pcre2", "yaml")
# The time limit of a search that should end by its number of runs.
CORPUS_SECONDS = 600


@dataclass(frozen=True)
class Build:
    """An installed wayfuzz, and the domains that it compiles into its targets."""

    commands: Path
    domains: str

    def program(self, target: str) -> Path:
        return builds.for_commands(self.commands, target, self.domains)

    def fuzzer(self, target: str, *options: str) -> Fuzzer:
        return fuzzers.wayfuzz_from(self.commands, self.program(target), *options)


@dataclass(frozen=True)
class Pair(Generic[Outcome]):
    """One thing for each side of the comparison."""

    old: Outcome
    new: Outcome


def runs_per_second(work: Work, build: Build, seed: int, workers: int = 1) -> float:
    with trial_of(work, seed) as trial:
        fuzz = build.fuzzer(work.target, "-j", str(workers))
        return fuzz(replace(trial, cores=CORES[-workers:])).runs_per_second


def speed_up(work: Work, build: Build, seed: int) -> float:
    """Returns how many times faster two workers are than one."""
    return runs_per_second(work, build, seed, workers=2) / runs_per_second(work, build, seed)


def edges(work: Work, build: Build, seed: int) -> float:
    with trial_of(work, seed) as trial:
        return judged(work, build.fuzzer(work.target)(trial).inputs)


def corpus(library: str, program: Path, runs: int, build: Build, seed: int) -> set[bytes]:
    with trial_of(Work(library, "corpus", CORPUS_SECONDS, MAX_LEN), seed) as trial:
        fuzzers.wayfuzz_from(build.commands, program, "--runs", str(runs))(trial)
        if json.loads((trial.folder / "stats.json").read_text())["elapsed_s"] >= CORPUS_SECONDS:
            raise SystemExit(f"{runs} runs of {library} took over {CORPUS_SECONDS} s: give fewer with --runs")
        return {path.read_bytes() for path in (trial.folder / "queue").iterdir()}


def run_both(sides: Pair[Build], measure: Callable[[Build, int], Outcome], seed: int) -> Pair[Outcome]:
    """Runs one trial. The side that goes first alternates, so that a drift in the machine's speed favours neither."""
    if seed % 2:
        old = measure(sides.old, seed)
        new = measure(sides.new, seed)
    else:
        new = measure(sides.new, seed)
        old = measure(sides.old, seed)
    return Pair(old, new)


def spread(values: Sequence[float], digits: int) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f}–{max(values):,.{digits}f})"


def report_ratio(label: str, trials: Sequence[Pair[float]], digits: int = 0) -> bool:
    """Prints a row, and returns whether the new build keeps up."""
    ratios = [trial.new / trial.old for trial in trials]
    keeps_up = statistics.median(ratios) >= LOWEST_RATIO
    old = spread([trial.old for trial in trials], digits)
    new = spread([trial.new for trial in trials], digits)
    print(f"| {label} | {old} | {new} | {spread(ratios, 3)} | {'ok' if keeps_up else 'WORSE'} |", flush=True)
    return keeps_up


def report_corpora(label: str, trials: Sequence[Pair[set[bytes]]]) -> bool:
    """Prints a row, and returns whether each seed gave both builds the same corpus."""
    differing = [str(seed) for seed, trial in enumerate(trials, start=1) if trial.old != trial.new]
    old = spread([len(trial.old) for trial in trials], 0)
    new = spread([len(trial.new) for trial in trials], 0)
    verdict = f"DIFFERENT with seed {', '.join(differing)}" if differing else "the same"
    print(f"| {label} | {old} | {new} | | {verdict} |", flush=True)
    return not differing


def build_targets(sides: Pair[Build], options: argparse.Namespace) -> None:
    """Builds all that the chosen measures need, so that no compiler runs during a trial."""
    targets = set(SPEED_TARGETS) if options.speed else set()
    if options.scaling:
        targets.add(SCALING_TARGET)
    if options.edges or options.same_corpus:
        targets.update(options.libraries)
    for target in sorted(targets):
        sides.old.program(target)
        sides.new.program(target)
    if options.edges:
        for library in options.libraries:
            builds.judge(library)


def compare(sides: Pair[Build], options: argparse.Namespace) -> bool:
    """Prints the table, and returns whether every row passes. A timed trial has the machine to itself."""
    seeds = range(1, options.trials + 1)
    verdicts = []
    print("| Measure | Old | New | New to old | Verdict |\n| --- | --- | --- | --- | --- |")
    if options.speed:
        for target, max_len in SPEED_TARGETS.items():
            work = Work(target, "runs/s", options.seconds, max_len)
            rates = [run_both(sides, partial(runs_per_second, work), seed) for seed in seeds]
            verdicts.append(report_ratio(f"`{target}`, runs/s, {work.seconds} s", rates))
    if options.scaling:
        work = Work(SCALING_TARGET, "runs/s", options.seconds, MAX_LEN)
        gains = [run_both(sides, partial(speed_up, work), seed) for seed in seeds]
        verdicts.append(report_ratio(f"`{work.target}`, `-j 2` to `-j 1`, {work.seconds} s", gains, digits=2))
    if options.edges:
        works = [Work(library, "edges", options.edge_seconds, MAX_LEN) for library in options.libraries]
        jobs = [partial(run_both, sides, partial(edges, work), seed) for work in works for seed in seeds]
        scores = on_each_core(lambda job: job(), jobs)
        for work in works:
            verdicts.append(report_ratio(f"`{work.target}`, edges, {work.seconds} s", [next(scores) for _ in seeds]))
    if options.same_corpus:
        for library in options.libraries:
            # Both fuzz the old build's target, since a target's addresses reach its comparisons, and so the corpus.
            measure = partial(corpus, library, sides.old.program(library), options.runs)
            corpora = on_each_core(partial(run_both, sides, measure), seeds)
            verdicts.append(report_corpora(f"`{library}`, corpus entries, {options.runs:,} runs", list(corpora)))
    return all(verdicts)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above zero")
    return int(text)


def commands_folder(text: str) -> Path:
    folder = Path(text).resolve()
    if not all((folder / name).is_file() for name in ("wayfuzz", "wayfuzz-cc")):
        raise argparse.ArgumentTypeError(f"{text} lacks wayfuzz or wayfuzz-cc: give the bin folder of an installation")
    return folder


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    old = parser.add_mutually_exclusive_group()
    old.add_argument("commit", nargs="?", help=f"the old build (default: {BASELINE})")
    old.add_argument("--old-bin", type=commands_folder, metavar="FOLDER", help="installed commands, for the commit")
    new = parser.add_mutually_exclusive_group()
    new.add_argument("--new-bin", type=commands_folder, metavar="FOLDER", help="installed commands, for the tree")
    new.add_argument("--self", action="store_true", help="race the old build against itself, to show the noise")
    parser.add_argument("--build-only", action="store_true", help="build the commands and the targets, and stop")

    measures = parser.add_argument_group("measures (default: the first three)")
    measures.add_argument("--speed", action="store_true", help="runs per second on empty and expat")
    measures.add_argument("--scaling", action="store_true", help="the speed of -j 2 over that of -j 1, on expat")
    measures.add_argument("--edges", action="store_true", help="the edges of each library, by the judge")
    measures.add_argument("--same-corpus", action="store_true", help="whether --seed and --runs give the same corpus")

    sizes = parser.add_argument_group("trials")
    sizes.add_argument("--trials", type=positive, default=5, help="for each row (default: %(default)s)")
    sizes.add_argument("--seconds", type=positive, default=5, help="for speed and scaling (default: %(default)s)")
    sizes.add_argument("--edge-seconds", type=positive, default=15, help="for edges (default: %(default)s)")
    sizes.add_argument("--runs", type=positive, default=200_000, help="for --same-corpus (default: %(default)s)")
    sizes.add_argument("--domains", default="cmp", help="to build into the targets (default: %(default)s)")
    sizes.add_argument(
        "--libraries",
        nargs="+",
        choices=LIBRARIES,
        default=DEFAULT_LIBRARIES,
        metavar="NAME",
        help=f"for edges and --same-corpus (default: {' '.join(DEFAULT_LIBRARIES)})",
    )
    options = parser.parse_args()
    if not (options.speed or options.scaling or options.edges or options.same_corpus):
        options.speed = True
        options.scaling = True
        options.edges = True
    if options.scaling and len(CORES) < 2:
        parser.error("scaling needs two cores: choose other measures, such as --speed --edges")
    return options


def main() -> None:
    options = parse_options()
    old = options.old_bin or builds.wayfuzz_at(options.commit or BASELINE)
    new = old if options.self else options.new_bin or builds.wayfuzz()
    sides = Pair(Build(old, options.domains), Build(new, options.domains))
    build_targets(sides, options)
    print(f"Old: {old}\nNew: {new}\n")
    if not options.build_only and not compare(sides, options):
        raise SystemExit(f"\nA ratio is under {LOWEST_RATIO}, or a corpus differs. --self shows how much is noise.")


if __name__ == "__main__":
    main()
