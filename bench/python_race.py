#!/usr/bin/env python3
"""wayfuzz against Atheris on parsers in pure Python, with no seed and no dictionary: lines covered, and runs a second."""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from python_targets import TEXT, Package
from trials import mean_and_range, on_each_core

PARSERS = {
    "html5lib": Package("html5lib==1.1", "html5lib", f"html5lib.parse({TEXT})"),
    "markdown-it-py": Package("markdown-it-py==4.4.0", "markdown_it", f"markdown_it.MarkdownIt().render({TEXT})"),
    "pyyaml": Package("pyyaml==6.0.5", "yaml", f"yaml.safe_load({TEXT})"),
    "sqlparse": Package("sqlparse==0.6.1", "sqlparse", f"sqlparse.parse({TEXT})"),
    "tomlkit": Package("tomlkit==0.15.3", "tomlkit", f"tomlkit.parse({TEXT})"),
}


def run_wayfuzz(package: Package, folder: Path, seconds: int, seed: int) -> tuple[list[Path], int]:
    """Returns the corpus and the number of runs."""
    out = folder / "out"
    command = ["wayfuzz", "run", "-o", str(out), "--time", str(seconds), "--seed", str(seed), "--", "python3"]
    subprocess.run([*command, package.harness("wayfuzz", folder)], env=package.variables(), capture_output=True)
    return list((out / "queue").iterdir()), json.loads((out / "stats.json").read_text())["execs"]


def run_atheris(package: Package, folder: Path, seconds: int, seed: int) -> tuple[list[Path], int]:
    """It ends at a hang, and then goes on from its corpus. It is not charged for instrumenting, which it does first."""
    corpus = folder / "corpus"
    corpus.mkdir()
    runs, deadline = 0, time.monotonic() + seconds
    while (left := round(deadline - time.monotonic())) > 0:
        flags = [f"-max_total_time={left}", f"-seed={seed + runs}", "-timeout=2", "-print_final_stats=1"]
        command = ["python3", str(package.harness("atheris", folder)), *flags, str(corpus)]
        printed = subprocess.run(command, cwd=folder, env=package.variables(), capture_output=True).stderr
        runs += int(re.findall(rb"number_of_executed_units: (\d+)", printed)[-1])
    return list(corpus.iterdir()), runs


FUZZERS = {"wayfuzz": run_wayfuzz, "Atheris": run_atheris}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", default=list(PARSERS))
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()

    def score(job: tuple[str, int, str]) -> tuple[float, float]:
        name, seed, fuzzer = job
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            corpus, runs = FUZZERS[fuzzer](PARSERS[name], Path(folder), options.seconds, seed)
            return PARSERS[name].judged("lines", corpus)[0], runs / options.seconds

    print("| Parser | Lines of the import | wayfuzz | Atheris | Ratio | Runs/s, wayfuzz | Atheris | Ratio |")
    print("| --- " * 8 + "|")
    ratios = []
    for name in options.parsers:
        cells = [f"`{name}`", f"{PARSERS[name].judged('lines', [])[0]:,.0f}"]
        jobs = [(name, seed, fuzzer) for seed in range(1, options.trials + 1) for fuzzer in FUZZERS]
        for figures in zip(*on_each_core(score, jobs), strict=True):
            ours, theirs = figures[0::2], figures[1::2]
            ratios.append(statistics.mean(ours) / statistics.mean(theirs))
            cells += [mean_and_range(ours, 0), mean_and_range(theirs, 0), f"{ratios[-1]:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    lines, speed = (statistics.geometric_mean(ratios[column::2]) for column in (0, 1))
    print(f"| Geometric mean | | | | {lines:.2f} | | | {speed:.2f} |")


if __name__ == "__main__":
    main()
