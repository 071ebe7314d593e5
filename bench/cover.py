#!/usr/bin/env python3
"""How well `wayfuzz cover` agrees with llvm-cov on the same inputs, and what its pages cost for a large target."""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import builds
import fuzzers
from trials import Work, trial_of

DOMAINS = "cmp"
FUZZING_SECONDS = 10
MAX_LEN = 4096
LARGE_TARGET = "sqlite"
LARGE_CORPUS = 10_000

Item = TypeVar("Item")


def corpus_of(library: str) -> list[bytes]:
    with trial_of(Work(library, "edges", FUZZING_SECONDS, MAX_LEN, seed_set=library), 1) as trial:
        fuzzers.wayfuzz(library, DOMAINS)(trial)
        return [path.read_bytes() for path in sorted((trial.folder / "queue").iterdir())]


def write_inputs(inputs: list[bytes], folder: Path) -> None:
    folder.mkdir()
    for number, data in enumerate(inputs):
        (folder / str(number)).write_bytes(data)


def read_tracefile(text: str) -> tuple[dict[tuple[str, str], bool], dict[tuple[str, int], bool]]:
    """Returns whether each function and each line was reached. Functions go by their files and their names."""
    functions: dict[tuple[str, str], bool] = {}
    lines: dict[tuple[str, int], bool] = {}
    file = ""
    for kind, _, rest in (record.partition(":") for record in text.splitlines()):
        first, _, second = rest.partition(",")
        if kind == "SF":
            file = os.path.normpath(rest)
        elif kind == "FNDA":
            # llvm-cov puts the name of its unit before that of a static function.
            function = (file, second.rpartition(":")[2])
            functions[function] = functions.get(function, False) or first != "0"
        elif kind == "DA":
            lines[file, int(first)] = second != "0"
    return functions, lines


def by_llvm_cov(library: str, inputs: Path) -> str:
    program = builds.build(
        library, "llvm-cov", builds.CLANG, "-O0 -fprofile-instr-generate -fcoverage-mapping", "-fsanitize=fuzzer"
    )
    raw, profile = inputs.with_name("raw"), inputs.with_name("profile")
    builds.call([program, *inputs.iterdir()], {"LLVM_PROFILE_FILE": str(raw)})
    builds.call(["llvm-profdata-22", "merge", raw, "-o", profile])
    return builds.call(["llvm-cov-22", "export", "-format=lcov", f"-instr-profile={profile}", program])


def by_wayfuzz(library: str, level: str, inputs: Path) -> str:
    compiler = builds.wayfuzz() / "wayfuzz-cc"
    program = builds.build(library, f"wayfuzz-{DOMAINS}{level}", compiler, level, "-fsanitize=fuzzer")
    tracefile = inputs.with_name("ours.info")
    builds.call([builds.wayfuzz() / "wayfuzz", "cover", inputs, "--lcov", tracefile, "--", program])
    return tracefile.read_text()


def agreement(ours: Mapping[Item, bool], theirs: Mapping[Item, bool]) -> str:
    """Returns the share of what both list on which they agree, and in brackets how much that is."""
    shared = ours.keys() & theirs.keys()
    return f"{sum(ours[item] == theirs[item] for item in shared) / len(shared):.1%} ({len(shared):,})"


def compare(library: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch, "inputs")
        write_inputs(corpus_of(library), inputs)
        functions, lines = read_tracefile(by_llvm_cov(library, inputs))
        for level in ("-O0", "-O2"):
            our_functions, our_lines = read_tracefile(by_wayfuzz(library, level, inputs))
            # A function that is left out counts as not reached.
            our_functions = dict.fromkeys(functions, False) | our_functions
            print(
                f"| `{library}` | `{level}` | {agreement(our_functions, functions)} | {agreement(our_lines, lines)} |"
            )


def time_pages() -> None:
    """Fills a campaign's corpus up with splices of its inputs, and times the pages."""
    corpus = corpus_of(LARGE_TARGET)
    choose = random.Random(1).choice
    inputs = corpus + [choose(corpus) + choose(corpus) for _ in range(LARGE_CORPUS - len(corpus))]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "inputs")
        write_inputs(inputs[:LARGE_CORPUS], folder)
        program = builds.for_wayfuzz(LARGE_TARGET, DOMAINS)
        command: list[str | Path] = [
            builds.wayfuzz() / "wayfuzz",
            "cover",
            folder,
            "--json",
            "--html",
            Path(scratch, "pages"),
            "--",
            program,
        ]
        began = time.monotonic()
        with Path(scratch, "summary").open("w+") as summary:
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=summary).pid, 0)
            seconds = time.monotonic() - began
            if status != 0:
                raise SystemExit("wayfuzz cover failed")
            summary.seek(0)
            ran = json.load(summary)["inputs"]
    print(f"`{LARGE_TARGET}`, {ran:,} inputs: {seconds:.1f} s and {usage.ru_maxrss // 1024} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["agreement", "pages"])
    parser.add_argument("libraries", nargs="*", default=["expat", "cmark"])
    options = parser.parse_args()
    if options.measure == "pages":
        time_pages()
        return
    print("| Library | Build | Functions | Lines |\n| --- | --- | --- | --- |")
    for library in options.libraries:
        compare(library)


if __name__ == "__main__":
    main()
