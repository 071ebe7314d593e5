#!/usr/bin/env python3
"""Plants bugs in real libraries, in the manner of LAVA-M (Dolan-Gavitt et al., 2016), and counts those that each fuzzer finds.

A place is a load of one byte, at which a run of a seed has four bytes of that seed before it. The planted call compares
those with a value of its own. A bug counts only once a seed with that value in it has been seen to set it off.
"""

import argparse
import itertools
import random
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import builds
import fuzzers
from trials import Work, median_and_range, on_each_core, trial_of

LIBRARIES = ("expat", "yaml")
BUGS = 100
# The number of a bug is this many times that of its place, plus its number at that place.
MOST_AT_A_PLACE = 4
PLANTER = builds.BENCH / "targets" / "planted.c"
# A place counts as deep if a seed gets at least this far before it has its bytes there.
LEAST_OFFSET = 8
LOAD = re.compile(r"^  %[\w.]+ = load i8, ptr (%[\w.]+)", re.MULTILINE)


def unoptimised(library: str, folder: Path) -> list[Path]:
    """Compiles a library and its harness to LLVM's text. The recipe's last step, which would link, copies them instead."""
    (folder / "copy").write_text(
        f'#!/bin/sh\nfor f; do case $f in *.o) cp "$f" "{folder}/$(basename "$f" .o).ll";; esac; done\n'
    )
    (folder / "emit").write_text(
        f'#!/bin/sh\n{builds.CLANG} "$@" -S -emit-llvm -Xclang -disable-llvm-passes && for f in *.ll; do cp "$f" "${{f%.ll}}.o"; done\n'
    )
    for script in ("copy", "emit"):
        (folder / script).chmod(0o755)
    tools = {"CC": f"{folder}/emit", "CXX": f"{folder}/copy", "CFLAGS": "-O2", "JOBS": "1"}
    builds.call([builds.BENCH / "targets" / "build", library, folder / "unused"], tools)
    return sorted(folder.glob("*.ll"))


def planted(modules: Sequence[Path], values: Mapping[int, int] | None, folder: Path) -> list[Path]:
    """Writes the modules with the bugs that have these values, by their numbers. With `None`, each place gets a call."""
    places = iter(range(1 << 30))
    folder.mkdir()

    def with_call(load: re.Match[str]) -> str:
        place = next(places)
        if values is None:
            return f"  call void @note_place(i32 {place}, ptr {load[1]})\n{load[0]}"
        numbers = (number for number in values if number // MOST_AT_A_PLACE == place)
        return "".join(f"  call void @bug_{number}(ptr {load[1]})\n" for number in numbers) + load[0]

    for module in modules:
        text = LOAD.sub(with_call, module.read_text())
        names = sorted(set(re.findall(r"@bug_\d+", text)))
        declarations = "".join(f"declare void {name}(ptr)\n" for name in names)
        (folder / module.name).write_text(f"{text}\n{declarations}declare void @note_place(i32, ptr)\n")
    bugs = "".join(f"BUG({number}, {value:#x})\n" for number, value in (values or {}).items())
    (folder / "bugs.c").write_text(f'#include "{PLANTER}"\n{bugs}')
    return sorted(folder.iterdir())


def link(sources: Sequence[Path], program: Path, compiler: str | Path, *flags: str | Path, **variables: str) -> Path:
    builds.call([compiler, "-O2", "-w", *sources, *flags, "-o", program], variables)
    return program


def printed_by(judge: Path, inputs: Sequence[Path]) -> list[str]:
    runs = (subprocess.run([judge, path], capture_output=True, timeout=10, check=False) for path in inputs)
    return [line for run in runs for line in run.stdout.decode().splitlines()]


def choose_bugs(library: str, modules: Sequence[Path], folder: Path) -> dict[int, int]:
    """Returns the value of each bug by its number. No place gets another bug before all have had one."""
    finder = link(planted(modules, None, folder / "all"), folder / "finder", builds.CLANG, "-DJUDGE")
    candidates = []
    for seed in sorted(builds.seeds(library).iterdir()):
        data = seed.read_bytes()
        for line in sorted(set(printed_by(finder, [seed]))):
            number_of_place, seen = line.split()
            if data.count(bytes.fromhex(seen)) == 1 and (offset := data.index(bytes.fromhex(seen))) >= LEAST_OFFSET:
                candidates.append((int(number_of_place), data, offset))
    generator = random.Random(1)
    generator.shuffle(candidates)
    values: dict[int, int] = {}
    for turn, (place, data, offset) in itertools.product(range(MOST_AT_A_PLACE), candidates):
        number = place * MOST_AT_A_PLACE + turn
        # The first byte stays, since it is mostly what has led the parser to this place.
        value = data[offset : offset + 1] + bytes(
            generator.choices(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", k=3)
        )
        if number not in values and len(values) < BUGS and int.from_bytes(value, "little") not in values.values():
            (folder / "trigger").write_bytes(data[:offset] + value + data[offset + 4 :])
            if f"{place} {value.hex()}" in printed_by(finder, [folder / "trigger"]):
                values[number] = int.from_bytes(value, "little")
    if len(values) < BUGS:
        raise SystemExit(f"{library}'s seeds have room for only {len(values)} bugs: give it more seeds")
    return values


def race(library: str, folder: Path, options: argparse.Namespace) -> str:
    modules = unoptimised(library, folder)
    sources = planted(modules, choose_bugs(library, modules, folder), folder / "bugs")
    judge = link(sources, folder / "judge", builds.CLANG, "-DJUDGE")
    ours, afl, driver = (
        builds.wayfuzz() / "wayfuzz-cc",
        builds.afl() / "afl-clang-fast",
        builds.afl() / "libAFLDriver.a",
    )
    entrants = [
        *(fuzzers.wayfuzz_on(link(sources, folder / it, ours, WAYPOINTS=it)) for it in ("cmp", "cmp,solve")),
        fuzzers.libfuzzer_on(
            link(sources, folder / "libfuzzer", builds.CLANG, "-fsanitize=fuzzer"), "-use_value_profile=1"
        ),
        fuzzers.afl_on(
            link(sources, folder / "afl", afl, driver),
            link(sources, folder / "cmplog", afl, driver, AFL_LLVM_CMPLOG="1"),
        ),
    ]

    def found(job: tuple[fuzzers.Fuzzer, int]) -> float:
        with trial_of(Work(library, "", options.seconds, 4096, seed_set=library), job[1]) as trial:
            return len(set(printed_by(judge, job[0](trial).inputs)))

    results = list(on_each_core(found, [(entrant, seed + 1) for seed in range(options.trials) for entrant in entrants]))
    return " | ".join(median_and_range(results[index :: len(entrants)]) for index in range(len(entrants)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", default=LIBRARIES)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--trials", type=int, default=3)
    options = parser.parse_args()
    print(f"| Of {BUGS} bugs | wayfuzz | With `solve` | libFuzzer, value profile | AFL++, cmplog |\n{'| --- ' * 5}|")
    for library in options.libraries:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {library} | {race(library, Path(folder), options)} |", flush=True)


if __name__ == "__main__":
    main()
