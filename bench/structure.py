#!/usr/bin/env python3
"""What structure is worth: a grammar on sqlite, a generator on expat, and learned choices on search trees."""

import argparse
import json
import re
import statistics
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import builds
import edges
import fuzzers
from fuzzers import Fuzzer, Result, Trial
from trials import Work, judged, median_and_range, on_each_core, trial_of

GENERATORS = builds.BENCH / "generators"
SQL = builds.BENCH.parent / "grammars" / "sql.json"
HEADERS = f"-I{builds.BENCH.parent}/runtime/include"
TREE_RUNS = 100_000


def words_of(grammar: Path) -> Path:
    """Writes a dictionary of each stretch of a rule's own text, and of each word in that."""
    bodies = [body for _, body in json.loads(grammar.read_text())]
    stretches = {text for body in bodies for text in re.split(r"(?<!\\)\{\w+\}", body)}
    words = {word.replace("\\", "") for text in stretches for word in (text, *re.findall(r"\w+", text))} - {""}
    path = builds.WORK / "words.dict"
    path.write_text(
        "".join('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in sorted(words))
    )
    return path


def grammar(trials: int) -> None:
    words = str(words_of(SQL))
    peers = {
        "libFuzzer": fuzzers.libfuzzer("sqlite", f"-dict={words}"),
        "libFuzzer, any length": fuzzers.libfuzzer("sqlite", f"-dict={words}", "-len_control=0"),
        "libFuzzer, value profile": fuzzers.libfuzzer(
            "sqlite", f"-dict={words}", "-len_control=0", "-use_value_profile=1"
        ),
        "AFL++, cmplog": fuzzers.afl("sqlite", True, "-x", words),
    }
    print(f"| Library | wayfuzz | {' | '.join(peers)} | Ratio |\n{'| --- ' * (len(peers) + 3)}|")
    edges.race(
        Work("sqlite", "edges", 60, 4096), fuzzers.wayfuzz("sqlite", "cmp", "--grammar", str(SQL)), peers, trials
    )


def print_rows(scores: Mapping[str, Sequence[float]]) -> None:
    first = statistics.median(next(iter(scores.values())))
    for name, each in scores.items():
        print(f"| {name} | {median_and_range(each)} | {statistics.median(each) / first:.2f} |")


def xml(trials: int) -> None:
    source = GENERATORS / "xml.c"
    printer = builds.WORK / "print-xml"
    compiler = builds.wayfuzz() / "wayfuzz-cc"
    builds.call([builds.CLANG, "-O1", "-DPRINT", HEADERS, source, "-o", printer])
    program = builds.build("expat", "wayfuzz-generated", compiler, "", "", WAYPOINTS="cmp,valid", HARNESS=str(source))

    def generated(trial: Trial) -> Result:
        result = fuzzers.wayfuzz_on(program)(trial)
        builds.call([printer, *result.inputs])
        return result

    entrants: dict[str, Fuzzer] = {"bytes": fuzzers.wayfuzz("expat", "cmp,valid"), "a generator": generated}
    work = Work("expat", "valid_edges", 30, 4096)
    builds.judge("expat")

    def score(job: tuple[str, int]) -> float:
        with trial_of(work, job[1]) as trial:
            return judged(work, entrants[job[0]](trial).inputs)

    results = list(on_each_core(score, [(name, seed) for seed in range(1, trials + 1) for name in entrants]))
    print_rows({name: results[index :: len(entrants)] for index, name in enumerate(entrants)})


def trees(trials: int) -> None:
    source = GENERATORS / "tree.c"
    programs = builds.WORK / "programs"
    builds.call([builds.CLANG, "-O2", "-DBLIND", HEADERS, source, "-o", programs / "tree.blind"])
    for domain in ("cmp", "valid"):
        builds.call(
            [builds.wayfuzz() / "wayfuzz-cc", "-O2", f"--domains={domain}", source, "-o", programs / f"tree.{domain}"]
        )

    def count(label: str, seed: int) -> float:
        with trial_of(Work("tree", "score", 60, 4096), seed) as trial:
            tally = trial.seeds.with_name("tally")
            program = programs / f"tree.{label}"
            fuzz = [builds.wayfuzz() / "wayfuzz", "run", "-o", trial.folder, "--runs", TREE_RUNS, "--seed", seed, "--"]
            command = [program, seed] if label == "blind" else [*fuzz, program]
            trial.run(command, {"TALLY": str(tally), "RUNS": str(TREE_RUNS)})
            return float(struct.unpack("2Q", tally.read_bytes()[:16])[1])

    labels = {"random choices": "blind", "wayfuzz, without `valid`": "cmp", "wayfuzz, with `valid`": "valid"}
    print_rows({name: [count(label, seed) for seed in range(1, trials + 1)] for name, label in labels.items()})


def main() -> None:
    works = {"grammar": grammar, "xml": xml, "trees": trees}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=works)
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()
    works[options.work](options.trials)


if __name__ == "__main__":
    main()
