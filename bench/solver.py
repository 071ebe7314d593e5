#!/usr/bin/env python3
"""What the domain solve passes, costs and gains, and how the studies in examples/studies fare against the default."""

import argparse
import json
import re
import statistics
import time
from collections.abc import Mapping
from pathlib import Path

import builds
import fuzzers
from fuzzers import Fuzzer, Result, Trial
from trials import Work, judged, median_and_range, on_each_core, trial_of

LIBRARIES = ("cmark", "expat", "png", "yaml")
PUZZLE_SECONDS = 30
WARM_UP_SECONDS = 5
DOMAINS = ("cmp", "cmp,solve")
# For FuzzGuard, beside the first aim of each library in aims.json.
YAML_AIM = "yaml_parser_scan_uri_escapes"


def puzzles(options: argparse.Namespace) -> None:
    def build(source: Path, domains: str) -> Path:
        program = builds.WORK / "programs" / f"{source.stem}.wayfuzz-{domains}"
        builds.call([builds.wayfuzz() / "wayfuzz-cc", "-O2", "-g", source, "-o", program], {"WAYPOINTS": domains})
        return program

    def seconds_to_pass(job: tuple[Path, int]) -> str:
        with trial_of(Work("", "", PUZZLE_SECONDS, None), job[1]) as trial:
            began = time.monotonic()
            fuzzers.wayfuzz_on(job[0], "--stop-on-finding")(trial)
            return f"{time.monotonic() - began:.1f}" if any(trial.folder.glob("crashes/*")) else "no"

    print("| Puzzle | Seconds with `cmp` | With `cmp,solve` |\n| --- | --- | --- |")
    sources = sorted((builds.BENCH / "solving").glob("*.c"))
    programs = [[build(source, domains) for domains in DOMAINS] for source in sources]
    jobs = [
        job for plain, solving in programs for job in [(plain, 1), *((solving, s + 1) for s in range(options.trials))]
    ]
    results = on_each_core(seconds_to_pass, jobs)
    for source in sources:
        print(f"| {source.stem} | {next(results)} | {', '.join(next(results) for _ in range(options.trials))} |")


def grown_corpus(library: str) -> list[bytes]:
    with trial_of(Work(library, "edges", WARM_UP_SECONDS, 4096, seed_set=library), 1) as trial:
        return [path.read_bytes() for path in fuzzers.wayfuzz(library, "cmp")(trial).inputs]


def race(entrants: Mapping[str, Mapping[str, Fuzzer]], options: argparse.Namespace, measure: str = "edges") -> None:
    """Prints a row for each library, with a column for each of its entrants."""

    def score(job: tuple[str, str, int]) -> float:
        work = Work(job[0], measure, options.seconds, 4096, seed_set=job[0])
        with trial_of(work, job[2], corpus=corpus) as trial:
            result = entrants[job[0]][job[1]](trial)
            if solved := re.search(r"solve +\d+ +([\d.]+) s.*made ([\d,]+) input", result.log, re.DOTALL):
                notes.append(f"{job[0]}, trial {job[2]}: the solver took {solved[1]} s for {solved[2]} new inputs")
            return result.runs_per_second if measure == "runs/s" else judged(work, result.inputs)

    notes: list[str] = []
    names = list(next(iter(entrants.values())))
    print(f"| {measure}, {options.seconds} s | {' | '.join(names)} |\n{'| --- ' * (len(names) + 1)}|")
    for library in entrants:
        builds.judge(library)
        corpus = grown_corpus(library) if measure == "runs/s" else []
        results = list(
            on_each_core(score, [(library, name, seed + 1) for seed in range(options.trials) for name in names])
        )
        first, *others = (results[index :: len(names)] for index in range(len(names)))
        cells = (f"{median_and_range(it)}, {statistics.median(it) / statistics.median(first):.3f}×" for it in others)
        print(f"| {library} | {median_and_range(first)} | {' | '.join(cells)} |", flush=True)
    print(*notes, sep="\n")


def speed(options: argparse.Namespace) -> None:
    """Both builds start from one grown corpus, so that their inputs are alike, and the solver is off."""
    limits = ("--domains", "cmp")
    race(
        {it: {name: fuzzers.wayfuzz(it, name, *limits) for name in DOMAINS} for it in options.libraries},
        options,
        "runs/s",
    )


def edges(options: argparse.Namespace) -> None:
    race({it: {name: fuzzers.wayfuzz(it, name) for name in DOMAINS} for it in options.libraries}, options)


def choice(options: argparse.Namespace) -> None:
    ways = {"random choice": "LearnedChoice", "learned": "nothing"}
    race(
        {it: {name: fuzzers.wayfuzz(it, DOMAINS[1], without=ways[name]) for name in ways} for it in options.libraries},
        options,
    )


def run_study(name: str, program: Path, trial: Trial, *words: str) -> str:
    command = [
        builds.studies() / name,
        program,
        trial.seeds,
        trial.folder / "corpus",
        trial.seconds,
        trial.seed,
        *words,
    ]
    return trial.run(command, exit_codes=[0])


def studies(options: argparse.Namespace) -> None:
    def entrant(library: str, name: str, switch: str) -> Fuzzer:
        program = builds.for_wayfuzz(library, "cmp")

        def fuzz(trial: Trial) -> Result:
            run_study(name, program, trial, switch)
            return Result(fuzzers.kept_in(trial.folder), 0)

        return fuzz

    builds.studies()
    ways = {"default": ("ankou", "off"), "Ankou": ("ankou", "on"), "NEUZZ": ("neuzz", "on")}
    race({it: {name: entrant(it, *ways[name]) for name in ways} for it in options.libraries}, options)


def fuzzguard(options: argparse.Namespace) -> None:
    aims = {library: aims[0] for library, aims in json.loads((builds.BENCH / "aims.json").read_text()).items()}

    def seconds_to_reach(job: tuple[str, str, int]) -> str:
        library, switch, seed = job
        with trial_of(Work(library, "", options.seconds, None, seed_set=library), seed) as trial:
            said = run_study("fuzzguard", builds.for_wayfuzz(library, "cmp,near"), trial, switch, aims[library])
            return found[1] if (found := re.search(r"([\d.]+) s, reached", said)) else "no"

    aims["yaml"] = YAML_AIM
    builds.studies()
    print("| Aim | Seconds with `--aim` | With FuzzGuard too |\n| --- | --- | --- |")
    for library, aim in aims.items():
        builds.for_wayfuzz(library, "cmp,near")
        jobs = [(library, switch, seed + 1) for seed in range(options.trials) for switch in ("off", "on")]
        results = list(on_each_core(seconds_to_reach, jobs))
        print(f"| {library}, `{aim}` | {', '.join(results[::2])} | {', '.join(results[1::2])} |", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (puzzles, speed, edges, choice, studies, fuzzguard)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--libraries", nargs="+", default=LIBRARIES)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)
        print()


if __name__ == "__main__":
    main()
