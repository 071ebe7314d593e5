#!/usr/bin/env python3
"""What large SARIF files, patches and grammars cost, in processor time and in memory."""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import builds

TRIALS = 3
RUNS = 2_000_000
FEW, MANY = 50, 50_000
# It takes new edges for a while, so that sentences are kept, parsed and edited.
TARGET = """#include <stddef.h>
volatile int seen[256];
int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
    for (size_t i = 0; i < size; i++) if (data[i] == ' ') seen[0]++; else if (data[i] == '(') seen[1]++;
    return 0;
}
"""

# The text before, the numbered piece that fills the file, and the text after.
Shape = tuple[str, Callable[[int], str], str]


def result(artifact: str, region: str, rest: str = "") -> str:
    place = f'{{"physicalLocation":{{"artifactLocation":{{{artifact}}},"region":{{{region}}}}}}}'
    return f'{{{rest}"locations":[{place}]}},'


OURS = '"uri":"target.c"'
WANTED = result(OURS, '"startLine":4')
START, END = '{"runs":[{"results":[' + WANTED, "{}]}]}"
MESSAGE = '"ruleId":"null-dereference","level":"warning","message":{"text":"This pointer may be null."},'
FLOW = '"codeFlows":[{"threadFlows":[{"locations":[' + '{"location":{"id":1}},' * 200 + "{}]}]}],"
ARTIFACTS = '{"runs":[{"results":[' + WANTED + '{}],"artifacts":['
LONG_PATH = '{}],"artifacts":[{"location":{"uri":"' + "folder/" * 10_000 + 'target.c"}}]}]}'
SARIF: dict[str, Shape] = {
    "results in 1,000 files": (START, lambda n: result(f'"uri":"{n % 1000}.c"', f'"startLine":{n}', MESSAGE), END),
    "a file for each result": (START, lambda n: result(f'"uri":"{n}.c"', '"startLine":1'), END),
    "regions of many lines": (START, lambda n: result(OURS, f'"startLine":1,"endLine":{n}'), END),
    "one long path, by index": (START, lambda n: result('"index":0', f'"startLine":{n}'), LONG_PATH),
    "code flows": (START, lambda n: result(OURS, '"startLine":4', FLOW), END),
    "artifacts": (ARTIFACTS, lambda n: f'{{"location":{{"uri":"{n}.c"}}}},', END),
    "empty results": (START, lambda n: "{}," * 100, END),
}
CHANGE = "+++ b/target.c\n@@ -3,0 +4 @@\n+\n"
PATCHES: dict[str, Shape] = {
    "hunks of 10 lines": (CHANGE, lambda n: f"@@ -{20 * n},5 +{20 * n},5 @@\n" + "-int old;\n+int new;\n" * 5, ""),
    "hunks of a million empty lines": (CHANGE, lambda n: f"@@ -0,0 +{n * 10**6},{10**6} @@\n" + "+\n" * 10**6, ""),
    "a file for each line": (CHANGE, lambda n: f"+++ b/{n}/target.c\n@@ -0,0 +1 @@\n+\n", ""),
    "colour": (CHANGE, lambda n: f"\x1b[36m@@ -0,0 +{n} @@\x1b[m\n\x1b[32m+int new;\x1b[m\n", ""),
}

# The rules for one of the alternatives of WORD, from its number and a random word.
GRAMMARS: dict[str, Callable[[int, str], list[tuple[str, str]]]] = {
    "words": lambda n, word: [("WORD", word)],
    "words with one prefix": lambda n, word: [("WORD", f"key{n:05}")],
    "words after one rule": lambda n, word: [("WORD", "{KEY}" + word)],
    "rules of one word": lambda n, word: [("WORD", f"{{W{n}}}"), (f"W{n}", f"key{n:05}")],
    "rules of two words": lambda n, word: [("WORD", f"{{W{n}}}"), (f"W{n}", word), (f"W{n}", f"{{KEY}}{n:05}")],
}
LISTS = [("LIST", "{ITEM}"), ("LIST", "{LIST} {ITEM}"), ("ITEM", "{WORD}"), ("ITEM", "({LIST})"), ("KEY", "key")]


def cost(folder: Path, *options: str) -> tuple[float, float]:
    """Returns the median processor seconds of wayfuzz and its target, and their peak megabytes."""
    seconds, megabytes = [], 0.0
    for trial in range(TRIALS):
        with tempfile.TemporaryDirectory() as out:
            command = [f"{builds.wayfuzz()}/wayfuzz", "run", "-o", out, f"--seed={trial}", *options, "--", "./target"]
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"{command} failed")
        seconds.append(usage.ru_utime + usage.ru_stime)
        megabytes = max(megabytes, usage.ru_maxrss * 1024 / 1e6)
    return statistics.median(seconds), megabytes


def pieces(shape: Shape, size: int) -> Iterator[str]:
    before, piece, after = shape
    yield before
    left = size - len(before) - len(after)
    for text in map(piece, itertools.count(1)):
        left -= len(text)
        if left < 0:
            break
        yield text
    yield after


def files(folder: Path, sizes: list[int]) -> None:
    print(f"| File | {' | '.join(f'{size} MB' for size in sizes)} |\n{'| --- ' * (1 + len(sizes))}|")
    for kind, option, shapes in (("SARIF", "--aim-from", SARIF), ("Patch", "--diff", PATCHES)):
        for name, shape in shapes.items():
            cells = []
            for size in sizes:
                with (folder / "file").open("w") as file:
                    file.writelines(pieces(shape, size * 10**6))
                cells.append("{:.2f} s, {:,.0f} MB".format(*cost(folder, "--runs=1", option, "file")))
            print(f"| {kind}: {name} | {' | '.join(cells)} |", flush=True)


def grammars(folder: Path, runs: int) -> None:
    print(f"| Alternatives | {FEW} | {MANY:,} | Ratio |\n{'| --- ' * 4}|")
    draw = random.Random(1)
    for name, rules in GRAMMARS.items():
        seconds = []
        for count in (FEW, MANY):
            words = ("".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(count))
            listed = [rule for number, word in enumerate(words) for rule in rules(number, word)]
            (folder / "grammar").write_text(json.dumps(LISTS + listed))
            seconds.append(cost(folder, f"--runs={runs}", "--grammar=grammar")[0])
        print(f"| {name} | {seconds[0]:.2f} s | {seconds[1]:.2f} s | {seconds[1] / seconds[0]:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subject", choices=["files", "grammars"])
    parser.add_argument("--megabytes", type=int, nargs="+", default=[36, 268])
    parser.add_argument("--runs", type=int, default=RUNS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "target.c").write_text(TARGET)
        domains = "--domains=cmp,near" if arguments.subject == "files" else "--domains=cmp"
        builds.call([builds.wayfuzz() / "wayfuzz-cc", "-O2", domains, folder / "target.c", "-o", folder / "target"])
        if arguments.subject == "files":
            files(folder, arguments.megabytes)
        else:
            grammars(folder, arguments.runs)


if __name__ == "__main__":
    main()
